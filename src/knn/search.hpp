// The search of references whose index may already be built.
#pragma once

#include "knn/boundaries.hpp"
#include "knn/spatial/spatial.hpp"

namespace plait::detail::neighbors {

/// Returns the rows [begin, end) as one cloud.
Clouds slice(const Clouds& points, int64_t begin, int64_t end);
/// Returns a problem whose references are the rows [begin, end) of the given one's, as one cloud.
SearchProblem among(SearchProblem problem, int64_t begin, int64_t end);

/// The indexes that are kept for later searches. A search builds for itself whatever is missing.
struct ReferenceIndex {
  std::optional<FilterIndex> filter;
  std::optional<SpatialIndex> spatial;
};

/// Rounds the references for the filter of distances, or of inner products.
FilterIndex build_filter(const Operation& op, const StoredRows& references, bool products,
                         bool keep);

/// Builds what `algorithm` would use on many queries. A spatial index may point into the
/// references. `on_host` holds their boundaries, if those are known.
ReferenceIndex build_index(const Operation& op, const StoredRows& stored, bool products,
                           KnnAlgorithm algorithm, const Batches* on_host = nullptr);

/// Searches with the indexes that exist. A spatial one serves only if all references are allowed.
/// Without `sizes`, a GPU takes the clouds to be equally large.
void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm,
            const ReferenceIndex& index, const std::optional<CloudSizes>& sizes = {});

}  // namespace plait::detail::neighbors
