// Chooses a search's algorithm, builds whatever index it lacks, and runs it.
#include "knn/search.hpp"

#include <vector>

#include "core/cuda/limits.hpp"
#include "knn/cost.hpp"
#include "knn/cpu/assign.hpp"
#include "knn/cpu/stored.hpp"
#include "knn/products.hpp"
#include "knn/tuning.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::neighbors {
namespace {

using enum KnnAlgorithm;

SearchShape shape_of(const Operation& op, int64_t queries, const Clouds& references, int64_t k) {
  return {queries,
          references.count(),
          references.batches.clouds,
          references.dims,
          k,
          working_type(references.dtype),
          op.device().is_cuda(),
          op.device().is_cuda() ? cuda::limits_of(op.device()).float64_ratio : 2};
}

SearchShape shape_of(const Operation& op, const SearchProblem& problem,
                     const ReferenceIndex& index) {
  SearchShape shape = shape_of(op, problem.queries.count(), problem.references, problem.k);
  shape.has_filter = index.filter.has_value();
  shape.has_spatial = index.spatial.has_value() && problem.allowed == nullptr;
  shape.products = problem.products;
  return shape;
}

/// Whether the filter must take one cloud at a time, as it does on a GPU.
bool filters_by_cloud(const Operation& op, const Clouds& references) {
  return op.device().is_cuda() && references.batches.clouds > 1;
}

void filter_each_cloud(const Operation& op, const SearchProblem& problem) {
  const std::vector<int64_t> queries = read_boundaries(op, problem.queries.batches);
  const std::vector<int64_t> references = read_boundaries(op, problem.references.batches);
  for (size_t cloud = 0; cloud + 1 < queries.size(); ++cloud) {
    const int64_t skipped = queries[cloud] * problem.k;
    SearchProblem part = among(problem, references[cloud], references[cloud + 1]);
    part.queries = slice(problem.queries, queries[cloud], queries[cloud + 1]);
    part.distances = static_cast<char*>(part.distances) + skipped * size_of(part.queries.dtype);
    part.indices.data = static_cast<char*>(part.indices.data) + skipped * part.indices.size;
    search(op, part, filter);
    PLAIT_ON_DEVICE(shift_indices, op, part.indices, part.queries.count() * part.k,
                    references[cloud]);
  }
}

FilterIndex build_filter(const Operation& op, const StoredRows& references, bool products,
                         bool keep) {
  if (products) return PLAIT_ON_DEVICE(build_product_index, op, references.rows, keep);
  return PLAIT_ON_DEVICE(build_filter_index, op, references, keep);
}

void run_filter(const Operation& op, const SearchProblem& problem, const ReferenceIndex& index) {
  if (filters_by_cloud(op, problem.references)) return filter_each_cloud(op, problem);
#if PLAIT_HAS_CUDA
  if (prefers_bitmask_filter(shape_of(op, problem, index))) {
    return cuda::search_bitmask_filter(op, problem);
  }
#endif
  FilterIndex built;
  if (!index.filter) built = build_filter(op, stored_references(problem), problem.products, false);
  const FilterIndex& rounded = index.filter ? *index.filter : built;
  if (problem.products) return PLAIT_ON_DEVICE(filter_products, op, rounded, problem);
  PLAIT_ON_DEVICE(search_filter, op, rounded, problem);
}

/// Returns the same problem on working rows that need no mask.
SearchProblem on_working_rows(const Operation& op, SearchProblem problem, Array& memory) {
  problem.references = working_rows(op, stored_references(problem), problem.allowed, memory);
  problem.lengths = nullptr;
  problem.allowed = nullptr;
  return problem;
}

void run_assignment(const Operation& op, const SearchProblem& problem) {
  Array memory;
  cpu::assign(op, on_working_rows(op, problem, memory));
}

void run_spatial(const Operation& op, const SearchProblem& given, const ReferenceIndex& index) {
  if (index.spatial && given.allowed == nullptr) return search_spatial(op, *index.spatial, given);
  Array memory;
  const SearchProblem problem = on_working_rows(op, given, memory);
  search_spatial(op, build_spatial_index(op, problem.references, false), problem);
}

void widen(const Operation& op, const StoredRows& stored, float* to) {
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda()) return cuda::widen_rows(op, stored, to);
#endif
  const int dims = stored.rows.dims;
  cpu::parallel_for(op.threads(), stored.rows.count(), 1024, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) cpu::widen_row(stored, row, to + row * dims);
  });
}

}  // namespace

std::vector<int64_t> read_boundaries(const Operation& op, const Batches& batches) {
  if (batches.clouds == 1) return {0, batches.rows};
  std::vector<int64_t> words(batches.clouds + 1);
  op.read(words.data(), batches.boundaries.data, words.size() * (batches.boundaries.wide ? 8 : 4));
  const Batches host{{words.data(), batches.boundaries.wide}, batches.clouds, batches.rows};
  std::vector<int64_t> boundaries(words.size());
  for (int64_t cloud = 1; cloud <= batches.clouds; ++cloud) {
    boundaries[cloud] = max(boundaries[cloud - 1], host.begin(cloud));
  }
  return boundaries;
}

Clouds slice(const Clouds& points, int64_t begin, int64_t end) {
  const char* data = static_cast<const char*>(points.data);
  return one_cloud(data + begin * points.dims * size_of(points.dtype), points.dtype, end - begin,
                   points.dims);
}

SearchProblem among(SearchProblem problem, int64_t begin, int64_t end) {
  problem.references = slice(problem.references, begin, end);
  if (problem.lengths != nullptr) problem.lengths += begin;
  if (problem.allowed != nullptr) problem.allowed += begin;
  return problem;
}

Clouds working_rows(const Operation& op, const StoredRows& stored, const uint8_t* allowed,
                    Array& memory) {
  const Clouds& rows = stored.rows;
  const bool narrow = is_narrow(rows.dtype);
  if (!narrow && allowed == nullptr) return rows;
  memory = op.scratch(working_type(rows.dtype), {rows.count(), rows.dims});
  const Clouds working{memory.data(), memory.dtype(), rows.dims, rows.batches};
  if (narrow) widen(op, stored, memory.mutable_data<float>());
  if (allowed != nullptr) {
    PLAIT_ON_DEVICE(mask_rows, op, narrow ? working : rows, allowed, memory.mutable_data());
  }
  return working;
}

ReferenceIndex build_index(const Operation& op, const StoredRows& stored, bool products,
                           KnnAlgorithm algorithm) {
  const Clouds& references = stored.rows;
  expect_served(op, algorithm, references.dims, 1);
  ReferenceIndex index;
  if (references.count() == 0) return index;
  if (algorithm == automatic) {
    SearchShape typical = shape_of(op, typical_queries, references, typical_k);
    typical.has_filter = typical.has_spatial = true;
    typical.products = products;
    algorithm = choose_algorithm(typical);
  }
  if (algorithm == filter && !filters_by_cloud(op, references)) {
    index.filter = build_filter(op, stored, products, true);
  }
  if (algorithm == spatial) index.spatial = build_spatial_index(op, references, true);
  return index;
}

void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm,
            const ReferenceIndex& index) {
  expect_served(op, algorithm, problem.queries.dims, problem.k);
  if (problem.queries.count() == 0) return;
  if (problem.references.count() == 0) return PLAIT_ON_DEVICE(fill_missing, op, problem);
  if (algorithm == automatic) {
    if (!op.device().is_cuda() && cpu::is_assignment(problem)) return run_assignment(op, problem);
    algorithm = choose_algorithm(shape_of(op, problem, index));
  }
  if (algorithm == spatial) return run_spatial(op, problem, index);
  if (algorithm == filter) return run_filter(op, problem, index);
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda()) {
    if (problem.products) return cuda::scan_products(op, problem);
    if (algorithm == bitonic) return cuda::search_bitonic(op, problem);
    return cuda::search_insertion(op, problem);
  }
#endif
  cpu::search_direct(op, problem);
}

void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm) {
  search(op, problem, algorithm, {});
}

}  // namespace plait::detail::neighbors
