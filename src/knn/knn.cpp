// The entry points of the neighbour search: they check the arguments, and pose a SearchProblem.
#include <algorithm>
#include <cmath>
#include <limits>

#include "knn/cost.hpp"
#include "knn/index.hpp"
#include "primitives/clouds.hpp"

namespace plait {
namespace detail::neighbors {
namespace {

void expect_points(const Operation& op, const char* name, const View& points) {
  if (points.dtype() != DType::float32 && points.dtype() != DType::float64) {
    op.fail<TypeError>(name, " must be float32 or float64, got ", points.dtype());
  }
  op.expect_rank(name, points, 2, "[N, D]");
  op.expect_on_device(name, points);
  if (points.shape()[1] < 1 || points.shape()[1] > INT32_MAX / 2) {
    op.fail(name, " must have 1 to ", INT32_MAX / 2, " dimensions, got shape ", points.shape());
  }
}

void expect_references(const Operation& op, const View& references) {
  expect_points(op, "references", references);
  if (references.shape()[0] > max_references) {
    op.fail("references must have at most ", max_references, " rows, got ", references.shape()[0]);
  }
}

Clouds points_of(const void* data, const View& points, const Batches& batches) {
  return {data, points.dtype(), static_cast<int>(points.shape()[1]), batches};
}

/// The references of a search, whether they came as an array or in a KnnIndex.
struct Searched {
  Clouds points;
  /// The name of the argument that holds their batch_dims.
  const char* batch_name;
  bool batched;
  KnnAlgorithm algorithm;
  const ReferenceIndex& index;
};

/// How many neighbours to find, and how far away. `name` is the argument that gave k.
struct Reach {
  const char* name;
  int64_t k;
  std::optional<double> radius = {};
};

void expect_alike(const Operation& op, const View& queries, const Clouds& references) {
  if (queries.dtype() != references.dtype) {
    op.fail<TypeError>("queries and references must have one type, got ", queries.dtype(), " and ",
                       references.dtype);
  }
  if (queries.shape()[1] != references.dims) {
    op.fail("queries and references must have the same dimensions, got ", queries.shape()[1],
            " and ", references.dims);
  }
}

void expect_same_clouds(const Operation& op, const BatchArgument& batch, const Searched& searched,
                        const KnnQueryOptions& options) {
  const Batches& queries = batch.batches();
  const Batches& references = searched.points.batches;
  if (batch.dtype().has_value() != searched.batched) {
    op.fail("give both query_batch_dims and ", searched.batch_name, ", or neither");
  }
  if (queries.clouds != references.clouds) {
    op.fail("query_batch_dims and ", searched.batch_name,
            " must describe the same number of clouds, got ", queries.clouds, " and ",
            references.clouds);
  }
  if (options.validate) batch.check(op);
  if (!options.exclude_self) return;
  if (queries.rows != references.rows) {
    op.fail("exclude_self needs as many queries as references, got ", queries.rows, " and ",
            references.rows);
  }
  if (queries.clouds == 1 || (!options.validate && op.device().is_cuda())) return;
  const int64_t boundary = PLAIT_ON_DEVICE(first_difference, op, queries, references);
  if (boundary >= 0) {
    op.fail("exclude_self needs as many queries as references in each cloud, but cloud ",
            boundary - 1, " differs");
  }
}

/// The largest squared distance whose rounded root is at most `radius`. Several squares share one
/// root, so `radius * radius` could leave out a neighbour whose reported distance is `radius`.
template <class T>
T largest_square_within(double radius) {
  constexpr T largest = std::numeric_limits<T>::max();
  const T length = static_cast<T>(std::min<double>(radius, largest));
  T square = std::min(length * length, largest);
  while (std::sqrt(square) > length) square = std::nextafter(square, T{0});
  while (square < largest && std::sqrt(std::nextafter(square, largest)) <= length) {
    square = std::nextafter(square, largest);
  }
  return square;
}

double squared_radius_in(DType dtype, double radius) {
  return dtype == DType::float64 ? largest_square_within<double>(radius)
                                 : largest_square_within<float>(radius);
}

Neighbors find(const Operation& op, const View& queries, const Searched& searched,
               const Reach& reach, const KnnQueryOptions& options) {
  expect_points(op, "queries", queries);
  expect_alike(op, queries, searched.points);
  if (reach.k < 1) op.fail(reach.name, " must be at least 1, got ", reach.k);
  if (reach.radius && !(*reach.radius >= 0)) {
    op.fail("radius must not be negative or NaN, got ", *reach.radius);
  }
  op.expect_index_type("index_dtype", options.index_dtype);
  expect_served(op, searched.algorithm, searched.points.dims, reach.k);
  const int64_t count = queries.shape()[0];
  const BatchArgument batch(op, "query_batch_dims", options.query_batch_dims, count);
  expect_same_clouds(op, batch, searched, options);

  Neighbors result{op.result(queries.dtype(), {count, reach.k}),
                   op.result(options.index_dtype, {count, reach.k})};
  const Packed packed(op, queries);
  const SearchProblem problem{
      .queries = points_of(packed.data(), queries, batch.batches()),
      .references = searched.points,
      .k = reach.k,
      .distances = result.distances.mutable_data(),
      .indices = sink_of(result.indices),
      .squared_radius = reach.radius ? squared_radius_in(queries.dtype(), *reach.radius) : DBL_MAX,
      .exclude_self = options.exclude_self,
      .root = options.metric == Metric::euclidean};
  search(op, problem, searched.algorithm, searched.index);
  return result;
}

Neighbors find(const Operation& op, const View& queries, const View& references, const Reach& reach,
               const KnnOptions& options) {
  const char* batch_name = "reference_batch_dims";
  expect_references(op, references);
  const Packed packed(op, references);
  const BatchArgument batch(op, batch_name, options.reference_batch_dims, references.shape()[0]);
  if (options.validate) batch.check(op);
  const ReferenceIndex unbuilt;
  return find(op, queries,
              {points_of(packed.data(), references, batch.batches()), batch_name,
               batch.dtype().has_value(), options.algorithm, unbuilt},
              reach,
              {options.metric, options.exclude_self, options.query_batch_dims, options.index_dtype,
               options.validate});
}

Searched searched_in(const Operation& op, const KnnIndex& index) {
  const KnnIndexState* state = KnnIndexState::of(index);
  if (state == nullptr) op.fail("the index was moved from");
  op.expect_on_device("the index", state->references);
  return {state->points, "the index's batch_dims", state->batch_dims.has_value(), state->algorithm,
          state->index};
}

}  // namespace
}  // namespace detail::neighbors

using detail::Operation;

Neighbors knn(const Context& context, const View& queries, const View& references, std::int64_t k,
              const KnnOptions& options) {
  return detail::neighbors::find(Operation(context, "knn"), queries, references, {"k", k}, options);
}

Neighbors radius_neighbors(const Context& context, const View& queries, const View& references,
                           double radius, std::int64_t max_neighbors, const KnnOptions& options) {
  return detail::neighbors::find(Operation(context, "radius_neighbors"), queries, references,
                                 {"max_neighbors", max_neighbors, radius}, options);
}

KnnIndex::KnnIndex(const Context& context, const View& references, const KnnIndexOptions& options)
    : state_(std::make_unique<detail::neighbors::KnnIndexState>()) {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "KnnIndex");
  expect_references(op, references);
  const BatchArgument batch(op, "batch_dims", options.batch_dims, references.shape()[0]);
  if (options.validate) batch.check(op);
  Batches batches = batch.batches();
  if (options.batch_dims) {
    state_->batch_dims = Array::copy_of(context, *options.batch_dims);
    batches.boundaries.data = state_->batch_dims->data();
  }
  state_->references = Array::copy_of(context, references);
  state_->points = points_of(state_->references.data(), references, batches);
  state_->algorithm = options.algorithm;
  state_->index = build_index(op, state_->points, options.algorithm);
}

KnnIndex::KnnIndex(KnnIndex&& other) noexcept = default;
KnnIndex& KnnIndex::operator=(KnnIndex&& other) noexcept = default;
KnnIndex::~KnnIndex() = default;

Neighbors KnnIndex::query(const Context& context, const View& queries, std::int64_t k,
                          const KnnQueryOptions& options) const {
  const Operation op(context, "KnnIndex.query");
  return detail::neighbors::find(op, queries, detail::neighbors::searched_in(op, *this), {"k", k},
                                 options);
}

Neighbors KnnIndex::radius(const Context& context, const View& queries, double radius,
                           std::int64_t max_neighbors, const KnnQueryOptions& options) const {
  const Operation op(context, "KnnIndex.radius");
  return detail::neighbors::find(op, queries, detail::neighbors::searched_in(op, *this),
                                 {"max_neighbors", max_neighbors, radius}, options);
}

}  // namespace plait
