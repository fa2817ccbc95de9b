// The steps of the projection and of training, on each device.
#pragma once

#include "embedsom/problem.hpp"
#include "knn/problem.hpp"
#include "plait/embedsom.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::som {

/// The first row of packed floating values that is not finite, or -1. It waits.
PLAIT_PER_DEVICE(int64_t find_non_finite_row(const Operation& op, const Clouds& rows))
/// Sets a byte for each row: 1 if it is finite, and otherwise 0.
PLAIT_PER_DEVICE(void mark_finite_rows(const Operation& op, const Clouds& rows, uint8_t* finite))
/// Converts `count` packed real values to the floating type of `to`.
PLAIT_PER_DEVICE(void convert_reals(const Operation& op, const void* from, DType dtype,
                                    const View& to))
/// Packs the listed rows of a strided [N, D] array.
PLAIT_PER_DEVICE(void gather_rows(const Operation& op, const View& from, const int64_t* rows,
                                  const View& to))

/// Fills the data of a PairTable with rows of `stride` entries.
PLAIT_PER_DEVICE(void tabulate_pairs(const Operation& op, const Projection& problem, float* table,
                                     int stride))
PLAIT_PER_DEVICE(void project(const Operation& op, const Projection& problem))

/// A map's extents, with 1 for a missing third axis.
struct MapShape {
  int extents[3];
  int axes;

  PLAIT_INLINE int size() const { return extents[0] * extents[1] * extents[2]; }
  PLAIT_INLINE int longest() const { return max(max(extents[0], extents[1]), extents[2]); }
};

MapShape checked_shape(const Operation& op, const Dims& shape);
/// The 0.67 quantile, interpolated, of the Chebyshev distances between all pairs of positions.
double first_radius(const MapShape& map);

/// For each landmark, the sum of the points nearest to it in each column, then their count.
struct Totals {
  /// Rows are padded with 0 to a multiple of this.
  static constexpr int alignment = 8;

  double* data;
  int64_t stride;
  int landmarks;
};

PLAIT_PER_DEVICE(void fill_layout(const Operation& op, const MapShape& shape, const View& layout))
PLAIT_PER_DEVICE(void clear_totals(const Operation& op, const Totals& totals))
/// Adds each point to its winner's totals, in a fixed order. A winner of -1 is skipped.
PLAIT_PER_DEVICE(void add_to_totals(const Operation& op, const Clouds& points,
                                    const int32_t* winners, const Totals& totals))
/// Moves each landmark to the mean of the points around it on the map.
PLAIT_PER_DEVICE(void move_landmarks(const Operation& op, const MapShape& shape, double radius,
                                     const Totals& totals, const View& landmarks))

/// How much is in hand at once. Tests lower it.
struct ChunkLimits {
  /// Of points that must be uploaded or packed.
  int64_t point_bytes = int64_t{256} << 20;
  /// Entries of the neighbour lists; by default what suits the device.
  int64_t neighbors = 0;
};

/// Without `positions`, it allocates them and returns them.
Array embed(const Operation& op, const View& points, const View& landmarks, const View& layout,
            const View* positions, const EmbedSomOptions& options, const ChunkLimits& limits = {});
Som train(const Operation& op, const View& points, const Dims& shape, const SomOptions& options,
          const ChunkLimits& limits = {});

}  // namespace plait::detail::som
