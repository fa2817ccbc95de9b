// Checks the arguments of a search, and searches references that are partly indexed or hold zeros.
#include "knn/arguments.hpp"

#include "knn/index.hpp"
#include "knn/radius.hpp"
#include "knn/tuning.hpp"

namespace plait::detail::neighbors {
namespace {

/// Checks what exclude_self needs of the clouds, and returns whether their sizes are worth
/// weighing. `op` runs where the boundaries lie.
bool inspect(const Operation& op, const Batches& queries, const Batches& references,
             const KnnQueryOptions& options) {
  if (options.exclude_self && queries.clouds > 1) {
    const int64_t cloud = PLAIT_ON_DEVICE(first_difference, op, queries, references);
    if (cloud >= 0) {
      op.fail("exclude_self needs as many queries as references in each cloud, but cloud ", cloud,
              " differs");
    }
  }
  return queries.clouds <= max_weighed_clouds ||
         PLAIT_ON_DEVICE(first_larger, op, references, small_cloud) >= 0;
}

bool same_rows(const View& a, const View& b) {
  return a.data() == b.data() && a.dtype() == b.dtype() && a.shape() == b.shape() &&
         a.strides() == b.strides();
}

/// Checks that an index that was built for one metric serves another.
void expect_same_ranking(const Operation& op, Metric built, Metric asked) {
  for (const auto& [metric, name] :
       {std::pair{Metric::cosine, "cosine"}, {Metric::inner_product, "inner product"}}) {
    if (built == metric && asked != metric) {
      op.fail("metric must be the ", name, ", for which the index was built");
    }
    if (built != metric && asked == metric) {
      op.fail("metric can be the ", name, " only if the index was built with that metric");
    }
  }
}

}  // namespace

void expect_points(const Operation& op, const char* name, const View& points) {
  if (!is_floating(points.dtype())) {
    op.fail<TypeError>(name, " must be float16, bfloat16, float32 or float64, got ",
                       points.dtype());
  }
  op.expect_rank(name, points, 2, "[N, D]");
  op.expect_on_device(name, points);
  if (points.shape()[1] < 1 || points.shape()[1] > INT32_MAX / 2) {
    op.fail(name, " must have 1 to ", INT32_MAX / 2, " dimensions, got shape ", points.shape());
  }
}

void expect_references(const Operation& op, const char* name, const View& references) {
  expect_points(op, name, references);
  if (references.shape()[0] > max_references) {
    op.fail(name, " must have at most ", max_references, " rows, got ", references.shape()[0]);
  }
}

void expect_metric(const Operation& op, Metric metric, KnnAlgorithm algorithm) {
  if (metric > Metric::inner_product) op.fail("metric is unknown, got ", static_cast<int>(metric));
  if (metric == Metric::inner_product && algorithm == KnnAlgorithm::spatial) {
    op.fail("algorithm \"spatial\" does not serve the inner product");
  }
}

void expect_radius(const Operation& op, double radius, Metric metric) {
  if (is_radius(radius, metric)) return;
  if (metric == Metric::inner_product) op.fail("radius, the least inner product, must not be NaN");
  op.fail("radius must not be negative or NaN, got ", radius);
}

KnnQueryOptions query_options_of(const KnnOptions& options) {
  return {options.metric,      options.exclude_self, options.query_batch_dims,
          options.index_dtype, options.validate,     options.allowed};
}

WorkingRows::WorkingRows(const Operation& op, const View& rows, const Batches& batches, bool unit)
    : packed_(op, rows),
      points_{packed_.data(), rows.dtype(), static_cast<int>(rows.shape()[1]), batches} {
  if (!unit && rows.dtype() == working_type(rows.dtype())) return;
  converted_ = op.scratch(working_type(rows.dtype()), rows.shape());
  PLAIT_ON_DEVICE(convert_rows, op, points_, unit, converted_.mutable_data());
  points_.data = converted_.data();
  points_.dtype = converted_.dtype();
}

References::References(const Operation& op, const View& references, const KnnOptions& options)
    : metric_(options.metric),
      algorithm_(options.algorithm),
      given_type_(references.dtype()),
      batch_name_("reference_batch_dims"),
      batched_(options.reference_batch_dims.has_value()),
      given_(&references) {
  expect_references(op, "references", references);
  expect_metric(op, metric_, algorithm_);
  const Boundaries& boundaries = boundaries_.emplace(op, batch_name_, options.reference_batch_dims,
                                                     references.shape()[0], options.validate);
  if (boundaries.on_host) on_host_ = &boundaries.on_host->batches();
  if (products()) {
    packed_ = Packed(op, references);
    points_ = {packed_.data(), given_type_, static_cast<int>(references.shape()[1]),
               boundaries.batches()};
  } else {
    rows_ = WorkingRows(op, references, boundaries.batches(), metric_ == Metric::cosine);
    points_ = rows_.points();
  }
  if (options.allowed) keep_allowed(op, *options.allowed);
  count_zeros(op);
}

References::References(const Operation& op, const KnnIndex& index, const KnnQueryOptions& options)
    : batch_name_("the index's batch_dims") {
  const KnnIndexState& state = state_of(op, index);
  metric_ = options.metric.value_or(state.metric);
  expect_same_ranking(op, state.metric, metric_);
  expect_metric(op, metric_, state.algorithm);
  points_ = state.stored.rows;
  lengths_ = state.stored.lengths;
  algorithm_ = state.algorithm;
  given_type_ = state.storage.given.dtype();
  batched_ = state.batch_dims.has_value();
  if (state.on_host) on_host_ = &state.on_host->batches();
  index_ = &state.index;
  indexed_ = state.indexed;
  if (options.allowed) {
    keep_allowed(op, *options.allowed);
    count_zeros(op);
  } else if (metric_ == Metric::cosine) {
    marks_ = stored().marks();
    zeros_before_ = state.storage.zeros_before.data<int64_t>();
  }
}

void References::keep_allowed(const Operation& op, const View& allowed) {
  if (allowed.dtype() != DType::bool_) {
    op.fail<TypeError>("allowed must be boolean, got ", allowed.dtype());
  }
  op.expect_on_device_or_host("allowed", allowed);
  if (allowed.shape() != Dims{points_.count()}) {
    op.fail("allowed must have one value for each of the ", points_.count(),
            " references, got shape ", allowed.shape());
  }
  flags_ = Packed(op, allowed);
  allowed_ = static_cast<const uint8_t*>(flags_.data());
}

void References::count_zeros(const Operation& op) {
  if (metric_ != Metric::cosine) return;
  marks_ = stored().marks();
  if (allowed_ != nullptr) {
    own_marks_ = op.scratch<double>(points_.count());
    PLAIT_ON_DEVICE(mask_marks, op, marks_, allowed_, own_marks_.data());
    marks_ = {own_marks_.data(), DType::float64, 1, points_.batches};
  }
  own_zeros_ = op.scratch<int64_t>(points_.count() + 1);
  PLAIT_ON_DEVICE(count_zero_rows, op, marks_, 0, own_zeros_.data());
  zeros_before_ = own_zeros_.data();
}

const SpatialIndex* References::spatial_index() const {
  return indexed_ == points_.count() && allowed_ == nullptr && index_->spatial ? &*index_->spatial
                                                                               : nullptr;
}

const FilterIndex* References::filter_index() const {
  return indexed_ == points_.count() && index_->filter ? &*index_->filter : nullptr;
}

void References::prepare(const Operation& op) {
  if (indexed_ > 0) return;
  own_index_ = build_index(op, stored(), products(), algorithm_, on_host_);
  index_ = &own_index_;
  indexed_ = points_.count();
}

void References::search(const Operation& op, SearchProblem problem, KnnAlgorithm algorithm,
                        const std::optional<CloudSizes>& sizes) const {
  problem.lengths = lengths_;
  problem.allowed = allowed_;
  if (indexed_ == points_.count()) {
    neighbors::search(op, problem, algorithm, *index_, sizes);
  } else if (indexed_ == 0 || problem.exclude_self) {  // beside M queries, an index costs little
    neighbors::search(op, problem, algorithm, {}, sizes);
  } else {
    search_in_two_parts(op, problem, algorithm);
  }
  if (metric_ != Metric::cosine) return;
  problem.references = marks_;
  PLAIT_ON_DEVICE(add_zero_rows, op, problem, zeros_before_);
}

void References::search_in_two_parts(const Operation& op, const SearchProblem& problem,
                                     KnnAlgorithm algorithm) const {
  const Dims shape{problem.queries.count(), problem.k};
  const Neighbors found[] = {{op.scratch(dtype(), shape), op.scratch(DType::int32, shape)},
                             {op.scratch(dtype(), shape), op.scratch(DType::int32, shape)}};
  const auto part = [&](const Neighbors& result, int64_t begin, int64_t end) {
    SearchProblem own = among(problem, begin, end);
    own.distances = result.distances.mutable_data();
    own.indices = sink_of(result.indices);
    own.root = false;
    return own;
  };
  const SearchProblem indexed = part(found[0], 0, indexed_);
  const SearchProblem added = part(found[1], indexed_, points_.count());
  neighbors::search(op, indexed, algorithm, *index_);
  neighbors::search(op, added, algorithm);
  PLAIT_ON_DEVICE(merge_searches, op, problem, indexed, added);
}

Queries::Queries(const Operation& op, const View& queries, const References& references,
                 const KnnQueryOptions& options) {
  expect_points(op, "queries", queries);
  const Clouds& searched = references.points();
  if (working_type(queries.dtype()) != references.dtype()) {
    op.fail<TypeError>("if either is float64, queries and references must have one type, got ",
                       queries.dtype(), " and ", references.given_type_);
  }
  if (queries.shape()[1] != searched.dims) {
    op.fail("queries and references must have the same dimensions, got ", queries.shape()[1],
            " and ", searched.dims);
  }
  op.expect_index_type("index_dtype", options.index_dtype);
  const Boundaries& boundaries = boundaries_.emplace(
      op, "query_batch_dims", options.query_batch_dims, queries.shape()[0], options.validate);
  const Batches& batches = boundaries.batches();
  if (options.query_batch_dims.has_value() != references.batched_) {
    op.fail("give both query_batch_dims and ", references.batch_name_, ", or neither");
  }
  if (batches.clouds != searched.batches.clouds) {
    op.fail("query_batch_dims and ", references.batch_name_,
            " must describe the same number of clouds, got ", batches.clouds, " and ",
            searched.batches.clouds);
  }
  if (options.exclude_self && batches.rows != searched.count()) {
    op.fail("exclude_self needs as many queries as references, got ", batches.rows, " and ",
            searched.count());
  }
  if (boundaries.on_host && references.on_host_ != nullptr) {
    const CloudSizes sizes{boundaries.on_host->batches(), *references.on_host_};
    if (inspect({Context::cpu(1), op.name()}, sizes.queries, sizes.references, options))
      sizes_ = sizes;
  } else if (options.validate && (options.exclude_self || batches.clouds > max_weighed_clouds) &&
             inspect(op, batches, searched.batches, options)) {
    sizes_ = CloudSizes{read_[0].emplace(op, batches).batches(),
                        read_[1].emplace(op, searched.batches).batches()};
  }

  if (references.given_ != nullptr && !references.products() &&
      same_rows(queries, *references.given_)) {
    points_ = references.rows_.points();
    points_.batches = batches;
  } else {
    rows_ = WorkingRows(op, queries, batches, references.metric() == Metric::cosine);
    points_ = rows_.points();
  }
}

}  // namespace plait::detail::neighbors
