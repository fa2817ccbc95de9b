// Lists a level's rows with their clouds, on both devices.
#include "network/levels/indices.hpp"

#include "network/levels/cells.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::network::PLAIT_BACKEND {

void write_indices(const Operation& op, const Level& level, IntegerSink first, IntegerSink second) {
  const auto optional = [](const std::optional<View>& list) {
    return list ? integers_of(*list) : Integers{nullptr, false};
  };
  const Integers cells = integers_of(level.cells);
  const Integers order = optional(level.order);
  const Batches batches{optional(level.boundaries), level.clouds(), level.rows()};
  const int axes = level.axes();
  for_each(
      op, level.rows(), PLAIT_LAMBDA(int64_t place) {
        const int64_t start = (order.data != nullptr ? order[place] : place) * (1 + axes);
        for (int column = 0; column <= axes; ++column) {
          const int64_t value =
              column == 0 ? batches.cloud_of(place) : cells[place * axes + column - 1];
          first.set(start + column, value);
          second.set(start + column, value);
        }
      });
}

}  // namespace plait::detail::network::PLAIT_BACKEND
