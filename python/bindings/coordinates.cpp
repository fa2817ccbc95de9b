// Bindings of the operations on integer coordinates: sorts, kernel maps, downsampling and voxels.
#include "plait/coordinates.hpp"

#include "core/message.hpp"
#include "plait/voxels.hpp"
#include "plait/windows.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

/// The two halves of an argument that must be a pair (low, high).
std::pair<nb::object, nb::object> low_and_high(const Call& call, const char* argument,
                                               handle pair) {
  if (PySequence_Check(pair.ptr()) == 0 || nb::len(pair) != 2) {
    detail::fail(call.name(), argument, " must be a pair (low, high), got ",
                 nb::repr(pair).c_str());
  }
  return {pair[0], pair[1]};
}

/// An argument that is one number, or one for each axis.
PerAxis per_axis(const Call& call, const char* argument, handle values) {
  const std::vector<double> reals = call.reals(argument, values);
  if (reals.size() > PerAxis::max_size) {
    detail::fail(call.name(), argument, " must be one number or one for each axis, got ",
                 reals.size());
  }
  return PerAxis(std::span(reals));
}

/// build_sorted_index if AsIndex, and otherwise arg_sort_coordinates.
template <bool AsIndex>
nb::object sort(handle coordinates, handle batch_dims, handle dtype, bool enable_flattening,
                handle bounds, bool validate) {
  Call call(AsIndex ? "build_sorted_index" : "arg_sort_coordinates");
  const View rows = call.input("coordinates", coordinates);
  SortOptions options{call.optional_small_input("batch_dims", batch_dims),
                      call.dtype("dtype", dtype), enable_flattening, std::nullopt, validate};
  if (!bounds.is_none()) {
    const auto [low, high] = low_and_high(call, "bounds", bounds);
    options.bounds = {call.integers("bounds", low), call.integers("bounds", high)};
  }
  return call.output(call.run([&](const Context& context) {
    return (AsIndex ? build_sorted_index : arg_sort_coordinates)(context, rows, options);
  }));
}

nb::object query(handle sources, handle targets, handle offsets, handle source_batch_dims,
                 handle target_batch_dims, handle index_dtype, bool validate) {
  Call call("query_sorted_index_with_offsets");
  const View from = call.input("sources", sources);
  const View to = targets.is(sources) ? from : call.input("targets", targets);
  const View deltas = call.small_input("offsets", offsets);
  const QueryOptions options{call.optional_small_input("source_batch_dims", source_batch_dims),
                             call.optional_small_input("target_batch_dims", target_batch_dims),
                             call.dtype("index_dtype", index_dtype), validate};
  return call.output(call.run([&](const Context& context) {
    return query_sorted_index_with_offsets(context, from, to, deltas, options);
  }));
}

nb::object offsets(handle ndim, handle kernel_size, handle stride, handle dilation, handle layout) {
  const Call call("kernel_offsets");
  const int64_t rank = call.integer("ndim", ndim);
  if (rank != static_cast<int>(rank)) detail::fail(call.name(), "ndim is out of range, got ", rank);
  const OffsetOptions options{call.integers("stride", stride), call.integers("dilation", dilation),
                              static_cast<OffsetLayout>(call.choice(
                                  "layout", layout, {"minuet", "minkowski", "torchsparse"}))};
  return export_array(
      kernel_offsets(static_cast<int>(rank), call.integers("kernel_size", kernel_size), options));
}

nb::tuple unique(handle coordinates, handle batch_dims, bool validate) {
  Call call("unique_coordinates");
  const View rows = call.input("coordinates", coordinates);
  const BatchOptions options{call.optional_small_input("batch_dims", batch_dims), validate};
  UniqueCoordinates result =
      call.run([&](const Context& context) { return unique_coordinates(context, rows, options); });
  return call.outputs(result.coordinates, result.inverse);
}

nb::tuple coarsen(handle coordinates, handle stride, handle batch_dims, bool validate) {
  Call call("downsample");
  const View rows = call.input("coordinates", coordinates);
  const Dims steps = call.integers("stride", stride);
  const BatchOptions options{call.optional_small_input("batch_dims", batch_dims), validate};
  Downsampled result =
      call.run([&](const Context& context) { return downsample(context, rows, steps, options); });
  return call.outputs(result.coordinates, result.inverse, result.batch_dims);
}

nb::tuple voxels(handle points, handle voxel_size, handle features, handle batch_dims,
                 handle origin, handle crop, handle reduce, handle max_points, handle max_voxels,
                 bool validate) {
  Call call("voxelize");
  const View rows = call.input("points", points);
  const PerAxis size = per_axis(call, "voxel_size", voxel_size);
  VoxelizeOptions options{.features = call.optional_input("features", features),
                          .batch_dims = call.optional_small_input("batch_dims", batch_dims),
                          .reduce = static_cast<Reduce>(call.choice(
                              "reduce", reduce, {"mean", "sum", "max", "first", "none"})),
                          .validate = validate};
  if (!origin.is_none()) options.origin = per_axis(call, "origin", origin);
  if (!crop.is_none()) {
    const auto [low, high] = low_and_high(call, "crop", crop);
    options.crop = {per_axis(call, "crop", low), per_axis(call, "crop", high)};
  }
  if (!max_points.is_none()) options.max_points = call.integer("max_points", max_points);
  if (!max_voxels.is_none()) options.max_voxels = call.integer("max_voxels", max_voxels);
  Voxels result =
      call.run([&](const Context& context) { return voxelize(context, rows, size, options); });
  return call.outputs(result.coordinates, result.features, result.inverse, result.counts,
                      result.batch_dims);
}

nb::tuple windows(handle coordinates, handle kernel_size, handle stride, handle padding,
                  handle dilation, handle shape, handle batch_dims, bool validate) {
  Call call("window_outputs");
  const View rows = call.input("coordinates", coordinates);
  const Dims sizes = call.integers("kernel_size", kernel_size);
  const Dims steps = call.integers("stride", stride);
  WindowOptions options{.padding = call.integers("padding", padding),
                        .dilation = call.integers("dilation", dilation),
                        .batch_dims = call.optional_small_input("batch_dims", batch_dims),
                        .validate = validate};
  if (!shape.is_none()) options.shape = call.integers("shape", shape);
  WindowOutputs result = call.run(
      [&](const Context& context) { return window_outputs(context, rows, sizes, steps, options); });
  return call.outputs(result.coordinates, result.batch_dims);
}

void bind_coordinates(nb::module_& module) {
  bind(module, "arg_sort_coordinates", sort<false>, "coordinates", nb::kw_only(), "batch_dims",
       "dtype", "enable_flattening", "bounds", "validate");
  bind(module, "build_sorted_index", sort<true>, "coordinates", nb::kw_only(), "batch_dims",
       "dtype", "enable_flattening", "bounds", "validate");
  bind(module, "query_sorted_index_with_offsets", query, "sources", "targets", "offsets",
       nb::kw_only(), "source_batch_dims", "target_batch_dims", "index_dtype", "validate");
  bind(module, "kernel_offsets", offsets, nb::kw_only(), "ndim", "kernel_size", "stride",
       "dilation", "layout");
  bind(module, "unique_coordinates", unique, "coordinates", nb::kw_only(), "batch_dims",
       "validate");
  bind(module, "downsample", coarsen, "coordinates", nb::kw_only(), "stride", "batch_dims",
       "validate");
  bind(module, "voxelize", voxels, "points", nb::kw_only(), "voxel_size", "features", "batch_dims",
       "origin", "crop", "reduce", "max_points", "max_voxels", "validate");
  bind(module, "window_outputs", windows, "coordinates", nb::kw_only(), "kernel_size", "stride",
       "padding", "dilation", "shape", "batch_dims", "validate");
}

const Subject subject(bind_coordinates);

}  // namespace
}  // namespace plait::python
