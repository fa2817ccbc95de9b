// The kernels of SOM training and of the EmbedSOM projection, each of which runs on either device.
#pragma once

#include "embedsom/problem.hpp"
#include "embedsom/tuning.hpp"
#include "knn/problem.hpp"
#include "plait/embedsom.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::som {

/// Returns the first row that is not finite, or -1. It waits for the GPU.
PLAIT_PER_DEVICE(int64_t find_non_finite_row(const Operation& op, const Clouds& rows))
/// Sets a byte for each row: 1 if it is finite, and otherwise 0.
PLAIT_PER_DEVICE(void mark_finite_rows(const Operation& op, const Clouds& rows, uint8_t* finite))
/// Copies the listed rows of a strided [N, D] array into the contiguous `to`.
PLAIT_PER_DEVICE(void gather_rows(const Operation& op, const View& from, const int64_t* rows,
                                  const View& to))

/// Fills the data of a PairTable with rows of `stride` entries.
PLAIT_PER_DEVICE(void tabulate_pairs(const Operation& op, const Projection& problem, float* table,
                                     int stride))
/// Writes the position of each point of a chunk.
PLAIT_PER_DEVICE(void project(const Operation& op, const Projection& problem))

/// A map's extents, with 1 for a missing third axis.
struct MapShape {
  int extents[3];
  int axes;

  PLAIT_INLINE int size() const { return extents[0] * extents[1] * extents[2]; }
  PLAIT_INLINE int longest() const { return max(max(extents[0], extents[1]), extents[2]); }
};

/// Checks that `shape` gives a map of 2 or 3 axes and not too many landmarks.
MapShape checked_shape(const Operation& op, const Dims& shape);
/// Returns the first epoch's radius: the 0.67 quantile, interpolated, of the Chebyshev distances
/// between all pairs of positions.
double first_radius(const MapShape& map);

/// For each landmark, the sum of the points nearest to it in each column, then their count.
struct Totals {
  /// Rows are padded with 0 to a multiple of this.
  static constexpr int alignment = 8;

  double* data;
  int64_t stride;
  int landmarks;
};

/// Returns the shape of the float64 array that holds the Totals of [G, D] landmarks.
inline Dims totals_shape(const View& landmarks) {
  const int64_t padded = ceil_div<int64_t>(landmarks.shape()[1] + 1, Totals::alignment);
  return {landmarks.shape()[0], padded * Totals::alignment};
}

inline Totals totals_in(const Array& sums) {
  return {sums.mutable_data<double>(), sums.shape()[1], static_cast<int>(sums.shape()[0])};
}

/// Writes each landmark's position on the grid.
PLAIT_PER_DEVICE(void fill_layout(const Operation& op, const MapShape& shape, const View& layout))
PLAIT_PER_DEVICE(void clear_totals(const Operation& op, const Totals& totals))
/// Adds each point to the totals of its winner, the nearest landmark, in a fixed order. A point
/// whose winner is -1 is skipped.
PLAIT_PER_DEVICE(void add_to_totals(const Operation& op, const Clouds& points,
                                    const int32_t* winners, const Totals& totals))
/// Moves each landmark to the mean of the points around it on the map.
PLAIT_PER_DEVICE(void move_landmarks(const Operation& op, const MapShape& shape, double radius,
                                     const Totals& totals, const View& landmarks))

/// The limits on one chunk of points. Tests lower them.
struct ChunkLimits {
  /// The most bytes of points, where they must be uploaded or made contiguous.
  int64_t point_bytes = chunk_point_bytes;
  /// The most entries of the neighbour lists, or 0 for what suits the device.
  int64_t neighbors = 0;
};

/// Runs embedsom_into or, if `positions` is null, embedsom, whose result it returns.
Array embed(const Operation& op, const View& points, const View& landmarks, const View& layout,
            const View* positions, const EmbedSomOptions& options, const ChunkLimits& limits = {});
/// Runs train_som.
Som train(const Operation& op, const View& points, const Dims& shape, const SomOptions& options,
          const ChunkLimits& limits = {});

}  // namespace plait::detail::som
