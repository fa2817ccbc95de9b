// k-means clustering by Lloyd's rule, on the exact search of plait/knn.hpp.
#pragma once

#include <optional>

#include "plait/array.hpp"

namespace plait {

/// A clustering. The labels and the inertia belong to these centres.
struct KMeans {
  Array centers;   ///< [k, D], of the points' type
  Array labels;    ///< [N], int64: each row's nearest centre, or -1 if no distance is finite
  double inertia;  ///< the sum of the labelled rows' squared distances to their centres
};

/// The options of kmeans.
struct KMeansOptions {
  /// The most times that the centres move. The clustering stops sooner if no label changes.
  std::int64_t iterations = 100;
  /// The centres to start from, [k, D]. By default greedy k-means++ picks them from a sample.
  std::optional<View> init = {};
  /// Picks the sample and the starting centres, which are the same on every device.
  std::uint64_t seed = 0;
};

/// Clusters the finite rows. It waits for the GPU in each iteration.
/// @param context The device, stream and allocator.
/// @param points [N, D], float32 or float64. Points in host memory reach a GPU in chunks.
/// @param k The number of centres, at least 1.
/// @param options The iterations and the start.
/// @return The centres, labels and inertia.
KMeans kmeans(const Context& context, const View& points, std::int64_t k,
              const KMeansOptions& options = {});

}  // namespace plait
