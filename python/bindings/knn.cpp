// Bindings of the k-nearest-neighbour (kNN) and radius searches, and of KnnIndex.
#include "knn.hpp"

#include <mutex>

#include "knn/index.hpp"
#include "knn/transfers.hpp"

namespace plait::python {
namespace {

using nb::handle;

KnnAlgorithm algorithm_of(const Call& call, handle name) {
  return static_cast<KnnAlgorithm>(
      call.choice("algorithm", name, {"auto", "insertion", "bitonic", "filter", "spatial"}));
}

Metric metric_of(const Call& call, handle name) {
  return static_cast<Metric>(
      call.choice("metric", name, {"sqeuclidean", "euclidean", "cosine", "inner_product"}));
}

nb::tuple nearest(handle queries, handle references, handle k, handle metric, handle algorithm,
                  bool exclude_self, handle query_batch_dims, handle reference_batch_dims,
                  handle allowed, handle index_dtype, bool validate) {
  Call call("knn");
  const View from = call.input("queries", queries);
  const View to = references.is(queries) ? from : call.input("references", references);
  const int64_t count = call.integer("k", k);
  const auto query =
      query_options(call, metric, exclude_self, query_batch_dims, allowed, index_dtype, validate);
  const KnnOptions options = search_options(call, query, algorithm, reference_batch_dims);
  Neighbors result =
      call.run([&](const Context& context) { return knn(context, from, to, count, options); });
  return call.outputs(result.distances, result.indices);
}

nb::tuple within_radius(handle queries, handle references, handle radius, handle max_neighbors,
                        handle metric, handle algorithm, bool exclude_self, handle query_batch_dims,
                        handle reference_batch_dims, handle allowed, handle index_dtype,
                        bool validate) {
  Call call("radius_neighbors");
  const View from = call.input("queries", queries);
  const View to = references.is(queries) ? from : call.input("references", references);
  const int64_t count = call.integer("max_neighbors", max_neighbors);
  const double reach = call.real("radius", radius);
  const auto query =
      query_options(call, metric, exclude_self, query_batch_dims, allowed, index_dtype, validate);
  const KnnOptions options = search_options(call, query, algorithm, reference_batch_dims);
  Neighbors result = call.run([&](const Context& context) {
    return radius_neighbors(context, from, to, reach, count, options);
  });
  return call.outputs(result.distances, result.indices);
}

nb::object build(handle references, handle batch_dims, handle metric, handle algorithm,
                 bool validate) {
  Call call("KnnIndex");
  const View points = call.input("references", references);
  const KnnIndexOptions options{call.optional_small_input("batch_dims", batch_dims),
                                algorithm_of(call, algorithm), validate, metric_of(call, metric)};
  KnnIndex index =
      call.run([&](const Context& context) { return KnnIndex(context, points, options); });
  return nb::cast(Index{std::move(index), call.origin()});
}

nb::tuple nearest_in(const Index& built, handle queries, handle k, handle metric, bool exclude_self,
                     handle query_batch_dims, handle allowed, handle index_dtype, bool validate) {
  Call call("KnnIndex.query", "the index", built.origin);
  const View from = call.input("queries", queries);
  const int64_t count = call.integer("k", k);
  const auto options =
      query_options(call, metric, exclude_self, query_batch_dims, allowed, index_dtype, validate);
  Neighbors result = call.run([&](const Context& context) {
    const std::shared_lock lock(*built.mutex);
    return built.index.query(context, from, count, options);
  });
  return call.outputs(result.distances, result.indices);
}

nb::tuple within_radius_in(const Index& built, handle queries, handle radius, handle max_neighbors,
                           handle metric, bool exclude_self, handle query_batch_dims,
                           handle allowed, handle index_dtype, bool validate) {
  Call call("KnnIndex.radius", "the index", built.origin);
  const View from = call.input("queries", queries);
  const int64_t count = call.integer("max_neighbors", max_neighbors);
  const double reach = call.real("radius", radius);
  const auto options =
      query_options(call, metric, exclude_self, query_batch_dims, allowed, index_dtype, validate);
  Neighbors result = call.run([&](const Context& context) {
    const std::shared_lock lock(*built.mutex);
    return built.index.radius(context, from, reach, count, options);
  });
  return call.outputs(result.distances, result.indices);
}

void add_to(Index& built, handle rows) {
  Call call("KnnIndex.add", "the index", built.origin);
  const View added = call.input("rows", rows);
  call.run([&](const Context& context) {
    const std::scoped_lock lock(*built.mutex);
    built.index.add(context, added);
  });
}

nb::tuple shape_of(const Index& built) {
  const auto read = [&] {
    const nb::gil_scoped_release unlocked;
    const std::shared_lock lock(*built.mutex);
    return Dims(built.index.references().shape());
  };
  return tuple_of(read());
}

/// Copies of the references and of their batch_dims, which a pickle stores.
nb::tuple arrays_of(const Index& built) {
  Call call("KnnIndex", "the index", built.origin);
  const detail::neighbors::KnnIndexState& state =
      *detail::neighbors::KnnIndexState::of(built.index);
  std::optional<Array> batch_dims;
  Array references = call.run([&](const Context& context) {
    const std::shared_lock lock(*built.mutex);
    const detail::Operation op(context, call.name());
    if (state.batch_dims) batch_dims = detail::neighbors::result_from(op, *state.batch_dims);
    return detail::neighbors::result_from(op, built.index.references());
  });
  return call.outputs(references, batch_dims);
}

void bind_knn(nb::module_& module) {
  nb::class_<Index> index(module, "KnnIndex");
  index.def_prop_ro("shape", shape_of).def("arrays", arrays_of);
  bind(index, "add", add_to, "rows");
  bind(index, "query", nearest_in, "queries", nb::kw_only(), "k", "metric", "exclude_self",
       "query_batch_dims", "allowed", "index_dtype", "validate");
  bind(index, "radius", within_radius_in, "queries", nb::kw_only(), "radius", "max_neighbors",
       "metric", "exclude_self", "query_batch_dims", "allowed", "index_dtype", "validate");
  bind(module, "build_knn_index", build, "references", nb::kw_only(), "batch_dims", "metric",
       "algorithm", "validate");
  bind(module, "knn", nearest, "queries", "references", nb::kw_only(), "k", "metric", "algorithm",
       "exclude_self", "query_batch_dims", "reference_batch_dims", "allowed", "index_dtype",
       "validate");
  bind(module, "radius_neighbors", within_radius, "queries", "references", nb::kw_only(), "radius",
       "max_neighbors", "metric", "algorithm", "exclude_self", "query_batch_dims",
       "reference_batch_dims", "allowed", "index_dtype", "validate");
}

const Subject subject(bind_knn);

}  // namespace

KnnQueryOptions query_options(Call& call, handle metric, bool exclude_self, handle query_batch_dims,
                              handle allowed, handle index_dtype, bool validate) {
  return {metric.is_none() ? std::nullopt : std::optional(metric_of(call, metric)),
          exclude_self,
          call.optional_small_input("query_batch_dims", query_batch_dims),
          call.dtype("index_dtype", index_dtype).value_or(DType::int64),
          validate,
          call.optional_small_input("allowed", allowed)};
}

KnnOptions search_options(Call& call, const KnnQueryOptions& query, handle algorithm,
                          handle reference_batch_dims) {
  return {query.metric ? *query.metric : metric_of(call, nb::none()),  // which refuses None
          algorithm_of(call, algorithm),
          query.exclude_self,
          query.query_batch_dims,
          call.optional_small_input("reference_batch_dims", reference_batch_dims),
          query.index_dtype,
          query.validate,
          query.allowed};
}

}  // namespace plait::python
