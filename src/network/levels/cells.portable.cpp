// The loops over coordinates that levels are built with, on both devices.
#include "network/levels/cells.hpp"

#include <array>
#include <numeric>

#include "primitives/clouds.hpp"
#include "primitives/read_each.hpp"
#include "primitives/select.hpp"

namespace plait::detail::network::PLAIT_BACKEND {
namespace {

PLAIT_INLINE bool is_outside(const SortedRows& sorted, int64_t row) {
  bool outside = false;
  for (int axis = 0; axis < sorted.rows.axes; ++axis) {
    const int64_t value = sorted.rows.at(row, axis);
    outside |= sorted.shape[axis] > 0 && (value < 0 || value >= sorted.shape[axis]);
  }
  return outside;
}

/// Whether the sorted row at `place` has the cloud and the cell of the next one.
PLAIT_INLINE bool equals_next(const SortedRows& sorted, int64_t place) {
  if (place + 1 >= sorted.rows.count) return false;
  const Integers cells{sorted.cells.data, sorted.cells.size == 8};
  const int axes = sorted.rows.axes;
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (cells[place * axes + axis] != cells[(place + 1) * axes + axis]) return false;
  }
  return sorted.batches.cloud_of(place) == sorted.batches.cloud_of(place + 1);
}

/// Sets a flag that many threads may set. Reading it first keeps its cache line shared.
PLAIT_INLINE void set_flag(int64_t& flag, bool condition) {
#ifdef __CUDACC__
  if (condition && flag == 0) flag = 1;
#else
  if (condition && __atomic_load_n(&flag, __ATOMIC_RELAXED) == 0) {
    __atomic_store_n(&flag, 1, __ATOMIC_RELAXED);
  }
#endif
}

PLAIT_INLINE int transform_row(Integers from, int axes, const AffineCells& affine, IntegerSink to,
                               int64_t row) {
  bool all_fit = true;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t value = from[row * axes + axis];
    const bool fits = value >= affine.low[axis] && value <= affine.high[axis];
    to.set(row * axes + axis, fits ? value * affine.scale[axis] + affine.shift[axis] : 0);
    all_fit &= fits;
  }
  return all_fit ? 0 : 1;
}

}  // namespace

Findings gather_cells(const Operation& op, const SortedRows& sorted) {
  const auto memory = op.scratch<Findings>(1);
  Findings* found = memory.data();
  const int64_t count = sorted.rows.count;
  const bool has_clouds = sorted.rows.width > sorted.rows.axes;
  const int64_t boundaries = sorted.new_boundaries.data != nullptr ? sorted.batches.clouds + 1 : 0;
  for_each(
      op, max<int64_t>(max(count, boundaries), 1), PLAIT_LAMBDA(int64_t i) {
        const UserRows& rows = sorted.rows;
        if (i == 0) *found = Findings{};
        if (i < boundaries) {
          const auto is_earlier = [&](int64_t place) {
            return rows.cloud(sorted.order[place]) < i;
          };
          sorted.new_boundaries.set(
              i, has_clouds ? partition_point(0, count, is_earlier) : sorted.batches.boundaries[i]);
        }
        if (i >= count) return;
        const int64_t row = sorted.order[i];
        for (int axis = 0; axis < rows.axes; ++axis) {
          sorted.cells.set(i * rows.axes + axis, rows.at(row, axis));
        }
      });
  for_each(
      op, max(count, boundaries), PLAIT_LAMBDA(int64_t i) {
        set_flag(found->bad_boundary,
                 !has_clouds && i < boundaries && bad_boundary(sorted.batches, i));
        if (i < boundaries && sorted.boundary_copy.data != nullptr) {
          sorted.boundary_copy.set(i, sorted.batches.boundaries[i]);
        }
        if (i >= count) return;
        for (int axis = 0; axis < sorted.rows.axes && sorted.cell_copies[0].data != nullptr;
             ++axis) {
          const int64_t value = sorted.rows.at(i, axis);
          for (const IntegerSink& copy : sorted.cell_copies)
            copy.set(i * sorted.rows.axes + axis, value);
        }
        set_flag(found->outside, is_outside(sorted, i));
        set_flag(found->duplicates, equals_next(sorted, i));
        set_flag(found->shuffled, sorted.order[i] != i);
        if (!has_clouds) return;
        const int64_t cloud = sorted.rows.cloud(i);
        set_flag(found->bad_cloud, cloud < 0 || cloud >= sorted.batches.clouds);
        set_flag(found->interleaved, i > 0 && cloud < sorted.rows.cloud(i - 1));
      });
  std::array<int64_t, sizeof(Findings) / sizeof(int64_t)> flags{};
  std::iota(flags.begin(), flags.end(), 0);
  read_each(op, reinterpret_cast<const int64_t*>(found), flags);
  return same_bits<Findings>(flags);
}

Fault find_outside(const Operation& op, const SortedRows& sorted) {
  return first_fault(
      op, sorted.rows.count, PLAIT_LAMBDA(int64_t row) { return is_outside(sorted, row) ? 1 : 0; });
}

Fault find_duplicate(const Operation& op, const SortedRows& sorted) {
  return first_fault(
      op, sorted.rows.count, PLAIT_LAMBDA(int64_t i) { return equals_next(sorted, i) ? 1 : 0; });
}

void gather_integers(const Operation& op, Integers values, int64_t step, Integers order,
                     int64_t count, IntegerSink to) {
  for_each(op, count, PLAIT_LAMBDA(int64_t i) { to.set(i, values[order[i] * step]); });
}

void renumber_rows(const Operation& op, Integers numbers, const int32_t* rows, int64_t count,
                   int32_t* to) {
  for_each(
      op, count, PLAIT_LAMBDA(int64_t i) {
        to[i] = rows[i] < 0 ? -1 : static_cast<int32_t>(numbers[rows[i]]);
      });
}

void invert_order(const Operation& op, Integers order, int64_t count, IntegerSink to) {
  for_each(op, count, PLAIT_LAMBDA(int64_t place) { to.set(order[place], place); });
}

Fault transform_cells(const Operation& op, const View& cells, const AffineCells& affine, bool check,
                      IntegerSink to) {
  const Integers from = integers_of(cells);
  const auto axes = static_cast<int>(cells.shape()[1]);
  const auto transform = PLAIT_LAMBDA(int64_t row) {
    return transform_row(from, axes, affine, to, row);
  };
  if (check) return first_fault(op, cells.shape()[0], transform);
  for_each(op, cells.shape()[0], transform);
  return {};
}

OwnedLevel crop_level(const Operation& op, const Level& level, const Axes& shape) {
  const Integers from = integers_of(level.cells);
  const int axes = level.axes();
  const auto extent = PerAxisIntegers::of(shape, 0);
  const Selection kept = select(
      op, level.rows(), PLAIT_LAMBDA(int64_t row) {
        bool inside = true;
        for (int axis = 0; axis < axes; ++axis) {
          const int64_t value = from[row * axes + axis];
          inside &= value >= 0 && value < extent[axis];
        }
        return inside;
      });
  OwnedLevel result{.cells = op.result(level.cells.dtype(), {kept.count, axes}), .shape = shape};
  const IntegerSink cells = sink_of(result.cells);
  for_each_selected(
      op, kept, PLAIT_LAMBDA(int64_t rank, int64_t row) {
        for (int axis = 0; axis < axes; ++axis) {
          cells.set(rank * axes + axis, from[row * axes + axis]);
        }
      });
  if (!level.boundaries) return result;
  result.boundaries = op.result(level.boundaries->dtype(), level.boundaries->shape());
  const Integers before = integers_of(*level.boundaries);
  const IntegerSink after = sink_of(*result.boundaries);
  const SelectionView ranks = kept.view;
  for_each(
      op, level.clouds() + 1, PLAIT_LAMBDA(int64_t i) { after.set(i, ranks.rank(before[i])); });
  return result;
}

void reorder_map(const Operation& op, const View& map, const Level& sources, const Level& targets,
                 IntegerSink to) {
  const int64_t taps = map.shape()[0];
  const int64_t rows = map.shape()[1];
  const auto memory = op.scratch<int64_t>(targets.order ? rows : 0);
  int64_t* places = targets.order ? memory.data() : nullptr;
  if (places != nullptr)
    invert_order(op, integers_of(*targets.order), rows, {places, sizeof(int64_t)});
  const Integers entries = integers_of(map);
  const Integers numbers = sources.order ? integers_of(*sources.order) : Integers{nullptr, false};
  // A thread takes a few taps of one target. More would spread the CPU's reads over too many rows.
  constexpr int64_t run = 4;
  for_each(
      op, ceil_div(taps, run) * rows, PLAIT_LAMBDA(int64_t i) {
        const int64_t first = i / rows * run;
        const int64_t row = i % rows;
        const int64_t place = places != nullptr ? places[row] : row;
        for (int64_t tap = first; tap < first + run && tap < taps; ++tap) {
          const int64_t source = entries[tap * rows + place];
          const bool renumbers = source >= 0 && numbers.data != nullptr;
          to.set(tap * rows + row, renumbers ? numbers[source] : source);
        }
      });
}

void count_up(const Operation& op, int64_t count, IntegerSink to) {
  for_each(op, count, PLAIT_LAMBDA(int64_t i) { to.set(i, i); });
}

}  // namespace plait::detail::network::PLAIT_BACKEND
