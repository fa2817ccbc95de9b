#include "plait/knn.hpp"

#include "knn/index.hpp"
#include "real_argument.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

KnnAlgorithm algorithm_of(const Call& call, handle name) {
  return static_cast<KnnAlgorithm>(
      call.choice("algorithm", name, {"auto", "insertion", "bitonic", "filter", "spatial"}));
}

/// What a search takes besides its references. With no radius it is a kNN search.
struct Query {
  Query(Call& call, handle radius_object, handle count, handle metric, bool exclude_self,
        handle batch_dims, handle index_dtype, bool validate)
      : k(call.integer(radius_object.is_none() ? "k" : "max_neighbors", count)),
        options{static_cast<Metric>(call.choice("metric", metric, {"sqeuclidean", "euclidean"})),
                exclude_self, call.optional_small_input("query_batch_dims", batch_dims),
                call.dtype("index_dtype", index_dtype).value_or(DType::int64), validate} {
    if (!radius_object.is_none()) radius = real_of(call, "radius", radius_object[0]);
  }

  int64_t k;
  KnnQueryOptions options;
  std::optional<double> radius;
};

/// `radius` is None, or a tuple that holds the argument.
nb::tuple search(handle queries, handle references, handle radius, handle k, handle metric,
                 bool exclude_self, handle query_batch_dims, handle index_dtype, bool validate,
                 handle algorithm, handle reference_batch_dims) {
  Call call(radius.is_none() ? "knn" : "radius_neighbors");
  const View from = call.input("queries", queries);
  const View to = references.is(queries) ? from : call.input("references", references);
  const Query query(call, radius, k, metric, exclude_self, query_batch_dims, index_dtype, validate);
  const KnnOptions options{query.options.metric,
                           algorithm_of(call, algorithm),
                           exclude_self,
                           query.options.query_batch_dims,
                           call.optional_small_input("reference_batch_dims", reference_batch_dims),
                           query.options.index_dtype,
                           validate};
  Neighbors result = call.run([&](const Context& context) {
    return query.radius ? radius_neighbors(context, from, to, *query.radius, query.k, options)
                        : knn(context, from, to, query.k, options);
  });
  return call.outputs(result.distances, result.indices);
}

struct Index {
  KnnIndex index;
  Origin origin;
};

nb::object build(handle references, handle batch_dims, handle algorithm, bool validate) {
  Call call("KnnIndex");
  const View points = call.input("references", references);
  const KnnIndexOptions options{call.optional_small_input("batch_dims", batch_dims),
                                algorithm_of(call, algorithm), validate};
  KnnIndex index =
      call.run([&](const Context& context) { return KnnIndex(context, points, options); });
  return nb::cast(Index{std::move(index), call.origin()});
}

nb::tuple search_index(const Index& built, handle queries, handle radius, handle k, handle metric,
                       bool exclude_self, handle query_batch_dims, handle index_dtype,
                       bool validate) {
  Call call(radius.is_none() ? "KnnIndex.query" : "KnnIndex.radius", "the index", built.origin);
  const View from = call.input("queries", queries);
  const Query query(call, radius, k, metric, exclude_self, query_batch_dims, index_dtype, validate);
  Neighbors result = call.run([&](const Context& context) {
    return query.radius ? built.index.radius(context, from, *query.radius, query.k, query.options)
                        : built.index.query(context, from, query.k, query.options);
  });
  return call.outputs(result.distances, result.indices);
}

nb::tuple shape_of(const Index& built) {
  const Dims& shape = detail::neighbors::KnnIndexState::of(built.index)->references.shape();
  return nb::make_tuple(shape[0], shape[1]);
}

/// Copies of the references and of their batch_dims.
nb::tuple arrays_of(const Index& built) {
  Call call("KnnIndex", "the index", built.origin);
  const detail::neighbors::KnnIndexState& state =
      *detail::neighbors::KnnIndexState::of(built.index);
  std::optional<Array> batch_dims;
  Array references = call.run([&](const Context& context) {
    if (state.batch_dims) batch_dims = Array::copy_of(context, *state.batch_dims);
    return Array::copy_of(context, state.references);
  });
  return call.outputs(references, batch_dims);
}

void bind_knn(nb::module_& module) {
  nb::class_<Index>(module, "KnnIndex").def_prop_ro("shape", shape_of).def("arrays", arrays_of);
  bind(module, "knn", search);
  bind(module, "build_knn_index", build);
  bind(module, "search_knn_index", search_index);
}

const Subject subject(bind_knn);

}  // namespace
}  // namespace plait::python
