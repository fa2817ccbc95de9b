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
/// Returns a problem whose references are the rows [begin, end) of the given one's, as one cloud.
SearchProblem among(SearchProblem problem, int64_t begin, int64_t end);

/// Returns working rows, with NaN in those that are not `allowed`, which may be null. Unless they
/// are the stored rows, it allocates `memory` for them.
Clouds working_rows(const Operation& op, const StoredRows& stored, const uint8_t* allowed,
                    Array& memory);

/// The indexes that are kept for later searches. A search builds for itself whatever is missing.
struct ReferenceIndex {
  std::optional<FilterIndex> filter;
  std::optional<SpatialIndex> spatial;
};

/// Builds what `algorithm` would use on many queries. A spatial index may point into the
/// references.
ReferenceIndex build_index(const Operation& op, const StoredRows& stored, bool products,
                           KnnAlgorithm algorithm);

/// A spatial index serves only if all references are allowed.
void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm,
            const ReferenceIndex& index);

}  // namespace plait::detail::neighbors
