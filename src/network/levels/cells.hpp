// The loops over coordinates that levels are built with.
#pragma once

#include "network/levels/levels.hpp"
#include "primitives/fault.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::network {

/// An integer for each axis, which kernels take by value.
struct PerAxisIntegers {
  int64_t values[max_dims];

  /// Takes `axes`, or `fallback` on every axis if it is empty.
  static PerAxisIntegers of(const Axes& axes, int64_t fallback) {
    PerAxisIntegers result{};
    for (size_t i = 0; i < max_dims; ++i) result.values[i] = i < axes.size() ? axes[i] : fallback;
    return result;
  }
  PLAIT_INLINE int64_t operator[](int axis) const { return values[axis]; }
};

inline Integers integers_of(const View& packed) {
  return {packed.data(), packed.dtype() == DType::int64};
}

inline Batches batches_of(const Level& level) {
  return {level.boundaries ? integers_of(*level.boundaries) : Integers{}, level.clouds(),
          level.rows()};
}

/// The last `axes` of `width` columns of packed rows. If there is one more, it is the row's cloud.
struct UserRows {
  Integers values;
  int64_t count;
  int width;
  int axes;

  PLAIT_INLINE int64_t at(int64_t row, int axis) const {
    return values[row * width + (width - axes) + axis];
  }
  PLAIT_INLINE int64_t cloud(int64_t row) const { return values[row * width]; }
};

/// What a pass over sorted rows found. Each member is 0 or 1.
struct Findings {
  int64_t outside;
  int64_t duplicates;
  int64_t shuffled;
  int64_t interleaved;
  int64_t bad_cloud;
  int64_t bad_boundary;
};

/// A user's rows, their sorted order, and the arrays of the level that they become.
struct SortedRows {
  UserRows rows;
  Integers order;
  IntegerSink cells;
  /// With a column of clouds, `new_boundaries` receives the boundaries that `batches` then reads.
  /// Without one, it receives a copy of any that `batches` has, which need not be checked yet.
  Batches batches;
  IntegerSink new_boundaries;
  /// Rows must lie within [0, shape), on each axis whose value is above 0.
  PerAxisIntegers shape;
  /// The arrays of any LevelCopies.
  IntegerSink cell_copies[2] = {};
  IntegerSink boundary_copy = {};
};

/// Writes the sorted cells and any new boundaries, and inspects them. It waits.
PLAIT_PER_DEVICE(Findings gather_cells(const Operation& op, const SortedRows& sorted))
/// After gather_cells, these find the first user's row outside the shape, and the first sorted row
/// that equals the next one.
PLAIT_PER_DEVICE(Fault find_outside(const Operation& op, const SortedRows& sorted))
PLAIT_PER_DEVICE(Fault find_duplicate(const Operation& op, const SortedRows& sorted))

/// Writes `values[order[i] * step]` for each i below `count`.
PLAIT_PER_DEVICE(void gather_integers(const Operation& op, Integers values, int64_t step,
                                      Integers order, int64_t count, IntegerSink to))

/// Writes `numbers[rows[i]]` for each i below `count`. A row of -1 stays so.
PLAIT_PER_DEVICE(void renumber_rows(const Operation& op, Integers numbers, const int32_t* rows,
                                    int64_t count, int32_t* to))

/// Writes the inverse of a permutation.
PLAIT_PER_DEVICE(void invert_order(const Operation& op, Integers order, int64_t count,
                                   IntegerSink to))

/// The map `c * scale + shift` on each axis, for cells from `low` to `high`.
struct AffineCells {
  PerAxisIntegers scale;
  PerAxisIntegers shift;
  PerAxisIntegers low;
  PerAxisIntegers high;
};

/// Applies the map to packed cells. With `check` it waits, and gives the first row out of range.
PLAIT_PER_DEVICE(Fault transform_cells(const Operation& op, const View& cells,
                                       const AffineCells& affine, bool check, IntegerSink to))

/// Rounds a level's cells down to each of some strides, for which has_coarse_kernel is true. It
/// waits once.
PLAIT_PER_DEVICE(std::vector<OwnedLevel> coarse_levels(const Operation& op, const Level& from,
                                                       std::span<const Axes> strides))
inline constexpr int max_coarse_levels = 6;
/// Whether the strides are powers of two, to which no cell can overflow.
bool has_coarse_kernel(const Level& from, const Axes& stride);

/// The cells of a level that lie in [0, shape). It waits.
PLAIT_PER_DEVICE(OwnedLevel crop_level(const Operation& op, const Level& level, const Axes& shape))

/// Renumbers a map between sorted rows by the two levels' orders.
PLAIT_PER_DEVICE(void reorder_map(const Operation& op, const View& map, const Level& sources,
                                  const Level& targets, IntegerSink to))

/// Writes 0, 1, 2, ...
PLAIT_PER_DEVICE(void count_up(const Operation& op, int64_t count, IntegerSink to))

}  // namespace plait::detail::network
