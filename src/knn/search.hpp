// The search of references whose index may already be built.
#pragma once

#include <vector>

#include "knn/algorithms.hpp"
#include "knn/spatial/spatial.hpp"

namespace plait::detail::neighbors {

/// Returns the B + 1 boundaries of clouds in host memory. It waits for the GPU.
std::vector<int64_t> read_boundaries(const Operation& op, const Batches& batches);

/// Returns the rows [begin, end) as one cloud.
Clouds slice(const Clouds& points, int64_t begin, int64_t end);

/// The indexes that are kept for later searches. A search builds for itself whatever is missing.
struct ReferenceIndex {
  std::optional<FilterIndex> filter;
  std::optional<SpatialIndex> spatial;
};

/// Builds what `algorithm` would use on many queries. It may point into the references.
ReferenceIndex build_index(const Operation& op, const Clouds& references, KnnAlgorithm algorithm);

void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm,
            const ReferenceIndex& index);

}  // namespace plait::detail::neighbors
