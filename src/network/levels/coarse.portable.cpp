// Downsamples a level by several strides at once, on both devices. Each stride has its own copy of
// the clouds, so that one sort and one wait serve all of them.
#include "network/levels/cells.hpp"
#include "primitives/copy.hpp"
#include "primitives/loop_list.hpp"
#include "primitives/ranks.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::network::PLAIT_BACKEND {
namespace {

struct Shifts {
  int8_t values[max_dims];
};

/// The bits of a coordinate that each stride keeps. The low bits that none keeps are shifted out
/// for the sort, whose keys are then shorter.
struct StrideMasks {
  int32_t values[max_coarse_levels][max_dims];
  Shifts shifts;
};

/// Writes one level: the first row of each run of equal ones, and the boundaries.
struct WriteLevel {
  Integers rounded;
  int axes;
  Batches batches;
  /// These begin at the level's first place. `ranks` counts the runs before each place.
  const int32_t* order;
  const int64_t* ranks;
  IntegerSink cells;
  IntegerSink boundaries;
  Shifts shifts;

  PLAIT_INLINE void operator()(int64_t i) const {
    if (boundaries.data != nullptr && i <= batches.clouds) {
      boundaries.set(i, ranks[batches.begin(i)] - ranks[0]);
    }
    if (i >= batches.rows || ranks[i + 1] == ranks[i]) return;
    const int64_t from = int64_t{order[i]} * axes;
    const int64_t to = (ranks[i] - ranks[0]) * axes;
    for (int axis = 0; axis < axes; ++axis) {
      cells.set(to + axis, rounded[from + axis] << shifts.values[axis]);
    }
  }
};

void round_down(const Operation& op, Integers cells, int axes, const Batches& batches,
                const StrideMasks& masks, int copies, IntegerSink to, int64_t* boundaries) {
  for_each(
      op, max(batches.rows, batches.clouds + 1), PLAIT_LAMBDA(int64_t i) {
        for (int copy = 0; copy < copies && i <= batches.clouds; ++copy) {
          if (i == batches.clouds && copy + 1 < copies) continue;
          boundaries[copy * batches.clouds + i] = copy * batches.rows + batches.begin(i);
        }
        for (int axis = 0; axis < axes && i < batches.rows; ++axis) {
          const int64_t value = cells[i * axes + axis];
          for (int copy = 0; copy < copies; ++copy) {
            to.set((copy * batches.rows + i) * axes + axis,
                   (value & masks.values[copy][axis]) >> masks.shifts.values[axis]);
          }
        }
      });
}

/// Gives 1 for a place whose row differs from the one before it.
struct BeginsRun {
  Clouds clouds;
  const int32_t* order;

  PLAIT_INLINE int operator()(int64_t place) const {
    const Integers cells{clouds.data, clouds.dtype == DType::int64};
    const int64_t own = int64_t{order[place]} * clouds.dims;
    const int64_t before = int64_t{order[max<int64_t>(place - 1, 0)]} * clouds.dims;
    bool differs = clouds.batches.begin(clouds.batches.cloud_of(place)) == place;
    for (int axis = 0; axis < clouds.dims; ++axis) {
      differs |= cells[own + axis] != cells[before + axis];
    }
    return differs ? 1 : 0;
  }
};

}  // namespace

std::vector<OwnedLevel> coarse_levels(const Operation& op, const Level& from,
                                      std::span<const Axes> strides) {
  const auto copies = static_cast<int>(strides.size());
  const int axes = from.axes();
  const int64_t rows = from.rows();
  const int64_t places = copies * rows;
  StrideMasks masks{};
  for (int axis = 0; axis < axes; ++axis) {
    uint32_t kept = 0;
    for (int copy = 0; copy < copies; ++copy) {
      kept |= masks.values[copy][axis] = static_cast<int32_t>(-strides[copy][axis]);
    }
    masks.shifts.values[axis] = static_cast<int8_t>(lowest_bit(kept));
  }
  const Batches batches = batches_of(from);
  const Array rounded = op.scratch(from.cells.dtype(), {places, axes});
  const auto memory = op.scratch<int64_t>(copies * batches.clouds + places + places / 2 + 3);
  int64_t* boundaries = memory.data();
  int64_t* ranks = boundaries + copies * batches.clouds + 1;
  auto* order = reinterpret_cast<int32_t*>(ranks + places + 1);
  round_down(op, integers_of(from.cells), axes, batches, masks, copies, sink_of(rounded),
             boundaries);
  const Clouds clouds{
      rounded.data(), rounded.dtype(), axes, {{boundaries, true}, copies * batches.clouds, places}};
  sort_rows(op, {clouds, {order, sizeof(int32_t)}});
  int64_t ends[max_coarse_levels + 1];
  for (int copy = 0; copy <= copies; ++copy) ends[copy] = copy * rows;
  rank_counts(op, places, BeginsRun{clouds, order}, ranks, std::span(ends).first(copies + 1));

  std::vector<OwnedLevel> levels(copies);
  LoopList<WriteLevel> loops;
  for (int copy = 0; copy < copies; ++copy) {
    OwnedLevel& level = levels[copy];
    level.cells = op.result(rounded.dtype(), {ends[copy + 1] - ends[copy], axes});
    level.shape = from.shape;
    if (from.boundaries) {
      level.boundaries = op.result(from.boundaries->dtype(), from.boundaries->shape());
    }
    loops.add(max(rows, batches.clouds + 1),
              {integers_of(rounded), axes, batches, order + copy * rows, ranks + copy * rows,
               sink_of(level.cells), level.boundaries ? sink_of(*level.boundaries) : IntegerSink{},
               masks.shifts});
  }
  loops.run(op);
  return levels;
}

}  // namespace plait::detail::network::PLAIT_BACKEND
