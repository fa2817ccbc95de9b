// Bindings of pooling, segment reductions and the dense form, and of their gradients.
#include "plait/pooling.hpp"

#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

Reduce reduction(const Call& call, handle reduce) {
  return static_cast<Reduce>(call.choice("reduce", reduce, {"mean", "sum", "max", "first"}));
}

nb::tuple pool(handle features, handle kernel_map, handle reduce, handle weights,
               bool keep_argmax) {
  Call call("sparse_pool");
  const View rows = call.input("features", features);
  const View map = call.input("kernel_map", kernel_map);
  const Reduce how = reduction(call, reduce);
  const PoolOptions options{keep_argmax, call.optional_input("weights", weights)};
  Pooled result = call.run(
      [&](const Context& context) { return sparse_pool(context, rows, map, how, options); });
  return call.outputs(result.values, result.argmax);
}

nb::object pool_grad(handle output_grad, handle kernel_map, handle num_sources, handle reduce,
                     handle argmax, handle weights) {
  Call call("sparse_pool_grad");
  const View gradient = call.input("output_grad", output_grad);
  const View map = call.input("kernel_map", kernel_map);
  const int64_t sources = call.integer("num_sources", num_sources);
  const Reduce how = reduction(call, reduce);
  const std::optional<View> taps = call.optional_input("argmax", argmax);
  const PoolOptions options{.weights = call.optional_input("weights", weights)};
  return call.output(call.run([&](const Context& context) {
    return sparse_pool_grad(context, gradient, map, sources, how, taps, options);
  }));
}

nb::tuple segments(handle features, handle boundaries, handle reduce, handle order,
                   bool keep_argmax, bool validate) {
  Call call("segment_reduce");
  const View rows = call.input("features", features);
  const View places = call.small_input("boundaries", boundaries);
  const Reduce how = reduction(call, reduce);
  const SegmentOptions options{call.optional_input("order", order), keep_argmax, validate};
  Pooled result = call.run(
      [&](const Context& context) { return segment_reduce(context, rows, places, how, options); });
  return call.outputs(result.values, result.argmax);
}

nb::object segments_grad(handle output_grad, handle boundaries, handle rows, handle reduce,
                         handle argmax, handle order, bool validate) {
  Call call("segment_reduce_grad");
  const View gradient = call.input("output_grad", output_grad);
  const View places = call.small_input("boundaries", boundaries);
  const int64_t count = call.integer("rows", rows);
  const Reduce how = reduction(call, reduce);
  const std::optional<View> winners = call.optional_input("argmax", argmax);
  const SegmentOptions options{.order = call.optional_input("order", order), .validate = validate};
  return call.output(call.run([&](const Context& context) {
    return segment_reduce_grad(context, gradient, places, count, how, winners, options);
  }));
}

/// to_dense_grad if `shape` is None, and otherwise to_dense.
nb::object dense(handle values, handle coordinates, handle shape, handle batch_dims, handle order,
                 handle origin, handle stride, bool channels_first, bool validate) {
  const bool is_grad = shape.is_none();
  Call call(is_grad ? "to_dense_grad" : "to_dense");
  const View input = call.input(is_grad ? "output_grad" : "features", values);
  const View rows = call.input("coordinates", coordinates);
  const Dims extents = is_grad ? Dims{} : call.integers("shape", shape);
  const DenseOptions options{.batch_dims = call.optional_small_input("batch_dims", batch_dims),
                             .origin = call.integers("origin", origin),
                             .stride = call.integers("stride", stride),
                             .channels_first = channels_first,
                             .validate = validate,
                             .order = call.optional_input("order", order)};
  return call.output(call.run([&](const Context& context) {
    return is_grad ? to_dense_grad(context, input, rows, options)
                   : to_dense(context, input, rows, extents, options);
  }));
}

nb::object dense_grad(handle output_grad, handle coordinates, handle batch_dims, handle order,
                      handle origin, handle stride, bool channels_first, bool validate) {
  return dense(output_grad, coordinates, nb::none(), batch_dims, order, origin, stride,
               channels_first, validate);
}

void bind_pooling(nb::module_& module) {
  bind(module, "sparse_pool", pool, "features", "kernel_map", nb::kw_only(), "reduce", "weights",
       "keep_argmax");
  bind(module, "sparse_pool_grad", pool_grad, "output_grad", "kernel_map", nb::kw_only(),
       "num_sources", "reduce", "argmax", "weights");
  bind(module, "segment_reduce", segments, "features", "boundaries", nb::kw_only(), "reduce",
       "order", "keep_argmax", "validate");
  bind(module, "segment_reduce_grad", segments_grad, "output_grad", "boundaries", nb::kw_only(),
       "rows", "reduce", "argmax", "order", "validate");
  bind(module, "to_dense", dense, "features", "coordinates", nb::kw_only(), "shape", "batch_dims",
       "order", "origin", "stride", "channels_first", "validate");
  bind(module, "to_dense_grad", dense_grad, "output_grad", "coordinates", nb::kw_only(),
       "batch_dims", "order", "origin", "stride", "channels_first", "validate");
}

const Subject subject(bind_pooling);

}  // namespace
}  // namespace plait::python
