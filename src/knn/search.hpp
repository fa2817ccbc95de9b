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

/// Writes the working rows of 16-bit rows to `memory`, which it allocates, and returns them.
Clouds widened(const Operation& op, const StoredRows& stored, Array& memory);

/// The indexes that are kept for later searches. A search builds for itself whatever is missing.
struct ReferenceIndex {
  std::optional<FilterIndex> filter;
  std::optional<SpatialIndex> spatial;
};

/// Builds what `algorithm` would use on many queries. A spatial index may point into the
/// references.
ReferenceIndex build_index(const Operation& op, const StoredRows& stored, bool products,
                           KnnAlgorithm algorithm);

/// `lengths` are those of StoredRows.
void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm,
            const ReferenceIndex& index, const double* lengths);

}  // namespace plait::detail::neighbors
