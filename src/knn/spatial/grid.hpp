// The grid that maps real coordinates to the integer cells of the Hilbert curve.
//
// A grid over the bounding box would spend all its cells on the way to one outlier, or on the gaps
// between clusters. This one is fitted to a sorted sample of each axis. Near a sampled value it is
// linear, with one scale for all axes, so that cells are cubes where the points are. Further from
// any sampled value than the reach, which is the sample's typical extent, it flattens out.
#pragma once

#include "core/operation.hpp"
#include "knn/spatial/tree.hpp"

namespace plait::detail::neighbors {

struct CellGrid {
  static constexpr int size = 256;
  /// The part of the cells that is dealt evenly to the intervals between samples, which resolves a
  /// cluster however small, if it holds enough points to be sampled.
  static constexpr double even_share = 1.0 / 256;

  /// Each axis's samples in ascending order, with infinity for one that is missing or not finite.
  double samples[tree_axes][size];
  /// Each sample's place on its axis, in units of the reach.
  double places[tree_axes][size];
  /// The inverse of the reach, the distance at which the grid has half flattened.
  double per_reach;
  /// The inverse of the longest axis, in units of the reach.
  double per_length;

  /// Returns the bits of a cell on each axis. 3 * 18 bits are the most that six passes of the GPU's
  /// sort take, for a million points.
  PLAIT_INLINE static int depth_for(int dims) { return dims == 3 ? 18 : dims == 2 ? 27 : 31; }

  /// Returns one sample. Each comes from its own equal part of the rows, jittered so that no period
  /// in the rows matters.
  template <class T>
  PLAIT_INLINE static double sample(const Clouds& points, int number, int axis) {
    const int64_t count = min<int64_t>(points.count(), size);
    if (number >= count) return infinity<double>;
    const int64_t part = points.count() / count;
    const uint32_t jitter = static_cast<uint32_t>(number + 1) * 0x9E3779B9U;
    const int64_t row = points.count() * number / count + (part * jitter >> 32);
    const double value = axis < points.dims ? points.rows<T>()[row][axis] : 0;
    return value * 0 == 0 ? value : infinity<double>;
  }

  /// The interval below a sample. Infinity stands for one that is empty, or has no finite length.
  PLAIT_INLINE static double interval_below(const double* sorted, int number) {
    const double length = number > 0 ? sorted[number] - sorted[number - 1] : 0;
    return length > 0 ? length : infinity<double>;
  }

  /// Returns `per_reach`. `extent` is the largest, over the axes, of the median finite interval
  /// times the number of finite intervals.
  PLAIT_INLINE static double per_reach_of(double extent) { return extent > 0 ? 1 / extent : 1; }

  /// Returns the length that an interval takes on the flattened axis.
  PLAIT_INLINE static double width(double interval, double per_reach) {
    return interval < infinity<double> ? 2 * flattened(interval / 2 * per_reach) : 0;
  }

  PLAIT_INLINE static double flattened(double distance) { return 1 - 1 / (1 + distance); }

  /// Returns a cell from 0 to 2^depth - 1, for any value. It chooses by arithmetic, since a CPU
  /// could not predict the branches.
  PLAIT_INLINE int32_t cell(int axis, double value, int depth) const {
    const double* const sorted = samples[axis];
    int lower = 0;
    for (int step = size / 2; step > 0; step /= 2) {
      lower += step & -static_cast<int>(sorted[lower + step] <= value);
    }
    lower = min(lower, size - 2);
    const int upper = lower + 1;
    const int nearest = upper - static_cast<int>(sorted[upper] - value >= value - sorted[lower]);
    const double offset = (value - sorted[nearest]) * per_reach;
    const double place =
        places[axis][nearest] + __builtin_copysign(flattened(__builtin_fabs(offset)), offset);
    const double within = (value - sorted[lower]) / (sorted[upper] - sorted[lower]);
    const double rank = lower + (within > 0 ? min(within, 1.0) : 0);
    const double share = place * per_length * (1 - even_share) + rank * (even_share / size);
    const auto last = static_cast<double>(low_bits(depth));
    return static_cast<int32_t>(share < 1 ? max(share, 0.0) * last : last);
  }
};

/// Fits a grid to one point or more.
PLAIT_PER_DEVICE(void fit_grid(const Operation& op, const Clouds& points, CellGrid* grid))

/// Writes the points' cells, [count, dims].
PLAIT_PER_DEVICE(void find_cells(const Operation& op, const Clouds& points, const CellGrid* grid,
                                 IntegerSink cells))

}  // namespace plait::detail::neighbors
