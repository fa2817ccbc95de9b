// The search of references whose index may already be built.
#pragma once

#include "knn/algorithms.hpp"
#include "knn/spatial/spatial.hpp"

namespace plait::detail::neighbors {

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
