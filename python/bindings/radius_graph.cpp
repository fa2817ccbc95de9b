// Bindings of radius_graph, with and without a KnnIndex.
#include "plait/radius_graph.hpp"

#include "knn.hpp"
#include "knn/graph/graph.hpp"

namespace plait::python {
namespace {

using nb::handle;

/// A list or an array with an axis holds a radius for each query.
Radius radius_of(Call& call, handle radius) {
  const bool listed = nb::isinstance<nb::list>(radius) || nb::isinstance<nb::tuple>(radius) ||
                      nb::cast<int>(nb::getattr(radius, "ndim", nb::int_(0))) > 0;
  if (listed) return call.small_input("radius", radius);
  return call.real("radius", radius);
}

nb::tuple graph_of(handle queries, handle references, handle radius, bool inclusive, handle metric,
                   handle algorithm, bool exclude_self, handle query_batch_dims,
                   handle reference_batch_dims, handle allowed, handle index_dtype, bool validate) {
  Call call("radius_graph");
  const View from = call.input("queries", queries);
  const View to = references.is(queries) ? from : call.input("references", references);
  const Radius reach = radius_of(call, radius);
  const auto query =
      query_options(call, metric, exclude_self, query_batch_dims, allowed, index_dtype, validate);
  const KnnOptions options = search_options(call, query, algorithm, reference_batch_dims);
  RadiusGraph graph = call.run([&](const Context& context) {
    return radius_graph(context, from, to, reach, options, inclusive);
  });
  return call.outputs(graph.offsets, graph.indices, graph.distances);
}

nb::tuple graph_in(const Index& built, handle queries, handle radius, bool inclusive, handle metric,
                   bool exclude_self, handle query_batch_dims, handle allowed, handle index_dtype,
                   bool validate) {
  Call call("KnnIndex.radius_graph", "the index", built.origin);
  const View from = call.input("queries", queries);
  const Radius reach = radius_of(call, radius);
  const auto options =
      query_options(call, metric, exclude_self, query_batch_dims, allowed, index_dtype, validate);
  RadiusGraph graph = call.run([&](const Context& context) {
    const std::shared_lock lock(*built.mutex);
    return radius_graph(context, from, built.index, reach, options, inclusive);
  });
  return call.outputs(graph.offsets, graph.indices, graph.distances);
}

nb::object entries_of(handle offsets, handle indices) {
  Call call("Tensor.from_neighbors");
  const View begins = call.input("offsets", offsets);
  const View columns = call.input("indices", indices);
  return call.output(call.run([&](const Context& context) {
    return detail::neighbors::entries_of({context, call.name()}, begins, columns);
  }));
}

void bind_radius_graph(nb::module_& module) {
  bind(module, "radius_graph_entries", entries_of, "offsets", "indices");
  bind(module, "radius_graph", graph_of, "queries", "references", nb::kw_only(), "radius",
       "inclusive", "metric", "algorithm", "exclude_self", "query_batch_dims",
       "reference_batch_dims", "allowed", "index_dtype", "validate");
  bind(module, "radius_graph_in", graph_in, "index", "queries", nb::kw_only(), "radius",
       "inclusive", "metric", "exclude_self", "query_batch_dims", "allowed", "index_dtype",
       "validate");
}

const Subject subject(bind_radius_graph);

}  // namespace
}  // namespace plait::python
