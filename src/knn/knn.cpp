// The entry points of the searches for k neighbours: they pose a SearchProblem.
#include "knn/arguments.hpp"
#include "knn/cost.hpp"
#include "knn/radius.hpp"

namespace plait {
namespace detail::neighbors {
namespace {

/// How many neighbours to find, and how far away. `name` is the argument that gave k.
struct Reach {
  const char* name;
  int64_t k;
  std::optional<double> radius = {};
};

Neighbors find(const Operation& op, const View& given, const References& references,
               const Reach& reach, const KnnQueryOptions& options) {
  if (reach.k < 1) op.fail(reach.name, " must be at least 1, got ", reach.k);
  if (reach.radius) expect_radius(op, *reach.radius, references.metric());
  const Queries queries(op, given, references, options);
  expect_served(op, references.algorithm(), references.points().dims, reach.k);

  const DType dtype = references.dtype();
  const Metric metric = references.metric();
  const Dims shape{queries.points().count(), reach.k};
  Neighbors result{op.result(dtype, shape), op.result(options.index_dtype, shape)};
  const SearchProblem problem{
      .queries = queries.points(),
      .references = references.points(),
      .k = reach.k,
      .distances = result.distances.mutable_data(),
      .indices = sink_of(result.indices),
      .squared_radius =
          reach.radius ? largest_square_within(*reach.radius, true, metric, dtype) : DBL_MAX,
      .exclude_self = options.exclude_self,
      .root = metric == Metric::euclidean,
      .products = references.products()};
  references.search(op, problem, references.algorithm(), queries.sizes());
  if (metric == Metric::cosine) PLAIT_ON_DEVICE(halve_distances, op, problem);
  if (problem.products) PLAIT_ON_DEVICE(negate_distances, op, result.distances);
  return result;
}

}  // namespace
}  // namespace detail::neighbors

Neighbors knn(const Context& context, const View& queries, const View& references, std::int64_t k,
              const KnnOptions& options) {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "knn");
  return find(op, queries, References(op, references, options), {"k", k},
              query_options_of(options));
}

Neighbors radius_neighbors(const Context& context, const View& queries, const View& references,
                           double radius, std::int64_t max_neighbors, const KnnOptions& options) {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "radius_neighbors");
  return find(op, queries, References(op, references, options),
              {"max_neighbors", max_neighbors, radius}, query_options_of(options));
}

Neighbors KnnIndex::query(const Context& context, const View& queries, std::int64_t k,
                          const KnnQueryOptions& options) const {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "KnnIndex.query");
  return find(op, queries, References(op, *this, options), {"k", k}, options);
}

Neighbors KnnIndex::radius(const Context& context, const View& queries, double radius,
                           std::int64_t max_neighbors, const KnnQueryOptions& options) const {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "KnnIndex.radius");
  return find(op, queries, References(op, *this, options), {"max_neighbors", max_neighbors, radius},
              options);
}

}  // namespace plait
