// Chooses a search's algorithm, builds whatever index it lacks, and runs it.
#include "knn/search.hpp"

#include "core/cuda/limits.hpp"
#include "knn/cost.hpp"
#include "knn/cpu/assign.hpp"
#include "knn/products.hpp"
#include "knn/tuning.hpp"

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

void run_filter(const Operation& op, const SearchProblem& problem, const ReferenceIndex& index) {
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

void run(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm,
         const ReferenceIndex& index) {
  if (problem.references.count() == 0) return PLAIT_ON_DEVICE(fill_missing, op, problem);
  if (algorithm == spatial) {
    if (index.spatial && problem.allowed == nullptr) {
      return search_spatial(op, *index.spatial, problem);
    }
    return search_spatial(op, build_spatial_index(op, problem.references, false, problem.allowed),
                          problem);
  }
  if (algorithm == filter) return run_filter(op, problem, index);
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda()) {
    if (problem.products && (algorithm == bitonic || problem.k > max_register_neighbors)) {
      return cuda::scan_products(op, problem);
    }
    if (algorithm == bitonic) return cuda::search_bitonic(op, problem);
    return cuda::search_insertion(op, problem);
  }
#endif
  cpu::search_direct(op, problem);
}

/// Searches some of a problem's clouds, as a problem of their own.
void run_clouds(const Operation& op, const SearchProblem& problem, const CloudSizes& sizes,
                const CloudRun& clouds) {
  const RowRange queries = sizes.queries_of(clouds.begin, clouds.end);
  const RowRange references = sizes.references_of(clouds.begin, clouds.end);
  const int64_t skipped = queries.begin * problem.k;
  SearchProblem part = among(problem, references.begin, references.end);
  part.queries = slice(problem.queries, queries.begin, queries.end);
  part.distances = static_cast<char*>(part.distances) + skipped * size_of(part.queries.dtype);
  part.indices.data = static_cast<char*>(part.indices.data) + skipped * part.indices.size;
  const int64_t count = clouds.end - clouds.begin;
  Scratch<int64_t> boundaries;
  if (count > 1) {
    boundaries = op.scratch<int64_t>(2 * (count + 1));
    const auto rebased = [&](const Batches& batches, RowRange rows, int64_t* to) {
      PLAIT_ON_DEVICE(rebase_boundaries, op, batches, clouds.begin, count, to);
      return Batches{{to, true}, count, rows.size()};
    };
    part.queries.batches = rebased(problem.queries.batches, queries, boundaries.data());
    part.references.batches =
        rebased(problem.references.batches, references, boundaries.data() + count + 1);
  }
  SearchShape shape = shape_of(op, part, {});
  shape.cloud_size = sizes.mean_references(clouds.begin, clouds.end);
  run(op, part, clouds.alone ? filter : choose_algorithm(shape), {});
  PLAIT_ON_DEVICE(shift_indices, op, part.indices, queries.size() * part.k, references.begin);
}

/// Searches several clouds whose sizes are known.
void run_batch(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm,
               const ReferenceIndex& index, const CloudSizes& sizes) {
  SearchShape shape = shape_of(op, problem, index);
  shape.cloud_size = sizes.mean_references(0, shape.clouds);
  const KnnAlgorithm chosen = algorithm == automatic ? choose_algorithm(shape) : algorithm;
  if (!filters_by_cloud(op, problem.references) || chosen == spatial) {
    return run(op, problem, chosen, index);
  }
  const auto runs = split_off_large(sizes, [&](int64_t queries, int64_t references) {
    return algorithm == filter || prefers_filter_alone(shape, queries, references);
  });
  if (algorithm == automatic && runs.size() == 1 && !runs[0].alone) {
    return run(op, problem, chosen, index);
  }
  for (const CloudRun& clouds : runs) run_clouds(op, problem, sizes, clouds);
}

}  // namespace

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

FilterIndex build_filter(const Operation& op, const StoredRows& references, bool products,
                         bool keep) {
  if (products) return PLAIT_ON_DEVICE(build_product_index, op, references.rows, keep);
  return PLAIT_ON_DEVICE(build_filter_index, op, references, keep);
}

ReferenceIndex build_index(const Operation& op, const StoredRows& stored, bool products,
                           KnnAlgorithm algorithm, const Batches* on_host) {
  const Clouds& references = stored.rows;
  expect_served(op, algorithm, references.dims, 1);
  ReferenceIndex index;
  if (references.count() == 0) return index;
  if (algorithm == automatic) {
    SearchShape typical = shape_of(op, typical_queries, references, typical_k);
    typical.has_filter = typical.has_spatial = true;
    typical.products = products;
    if (on_host != nullptr) {
      typical.cloud_size = CloudSizes{*on_host, *on_host}.mean_references(0, on_host->clouds);
    }
    algorithm = choose_algorithm(typical);
  }
  if (algorithm == filter && !filters_by_cloud(op, references)) {
    index.filter = build_filter(op, stored, products, true);
  }
  if (algorithm == spatial) index.spatial = build_spatial_index(op, references, true);
  return index;
}

void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm,
            const ReferenceIndex& index, const std::optional<CloudSizes>& sizes) {
  expect_served(op, algorithm, problem.queries.dims, problem.k);
  const Batches& queries = problem.queries.batches;
  const Batches& references = problem.references.batches;
  const bool on_gpu = op.device().is_cuda();
  if (queries.rows == 0) return;
  if (queries.clouds > 1 && (algorithm == automatic || algorithm == filter)) {
    if (sizes) return run_batch(op, problem, algorithm, index, *sizes);
    if (!on_gpu || algorithm == filter) {
      return run_batch(
          op, problem, algorithm, index,
          {HostBoundaries(op, queries).batches(), HostBoundaries(op, references).batches()});
    }
  }
  if (algorithm != automatic) return run(op, problem, algorithm, index);
  if (!on_gpu && cpu::is_assignment(problem)) return cpu::assign(op, problem);
  run(op, problem, choose_algorithm(shape_of(op, problem, index)), index);
}

void search(const Operation& op, const SearchProblem& problem, KnnAlgorithm algorithm) {
  search(op, problem, algorithm, {});
}

}  // namespace plait::detail::neighbors
