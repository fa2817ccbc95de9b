// Farthest-point sampling, by the squared distance of plait/knn.hpp. Every device and instruction
// set gives the same bits.
#pragma once

#include <optional>
#include <vector>

#include "plait/array.hpp"

namespace plait {

/// The picked rows, in picking order, cloud after cloud. A cloud that runs out of finite rows is
/// padded with (-1, inf).
struct FarthestPoints {
  Array indices;    ///< int64 rows, counted from the start of all the points
  Array distances;  ///< each row's least squared distance to the earlier picks; inf for the first
};

/// The options of farthest_points.
struct FarthestPointsOptions {
  /// The first pick, counted within its cloud: one value, or one for each cloud. If that row is not
  /// finite, the cloud's first finite row takes its place.
  std::vector<std::int64_t> start = {0};
  /// The B + 1 row boundaries of B clouds. Boundaries that lie on a GPU are read, which waits.
  std::optional<View> batch_dims = {};
};

/// Picks the start, and then each time the finite row that is farthest from all rows picked so far.
/// The lower index wins a tie, and no row is picked twice.
/// @param context The device, stream and allocator.
/// @param points [N, D], of a floating type, with N below 2^31.
/// @param count The number of rows to pick: one value, or one for each cloud.
/// @param options The start and the clouds.
/// @return The picks. Distances are float64 for float64 points, and otherwise float32.
FarthestPoints farthest_points(const Context& context, const View& points,
                               const std::vector<std::int64_t>& count,
                               const FarthestPointsOptions& options = {});

}  // namespace plait
