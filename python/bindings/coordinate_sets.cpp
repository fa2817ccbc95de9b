// Bindings of pruning, and of the map from cells to points.
#include "plait/coordinate_sets.hpp"

#include "core/message.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

nb::tuple prune(handle coordinates, handle mask, handle batch_dims, bool validate) {
  Call call("prune_coordinates");
  const View rows = call.input("coordinates", coordinates);
  const View flags = call.input("mask", mask);
  const BatchOptions options{call.optional_small_input("batch_dims", batch_dims), validate};
  PrunedCoordinates result = call.run(
      [&](const Context& context) { return prune_coordinates(context, rows, flags, options); });
  return call.outputs(result.coordinates, result.kernel_map, result.batch_dims);
}

nb::tuple map_points(handle coordinates, handle points, handle batch_dims, handle point_batch_dims,
                     handle point_clouds, handle voxel_size, handle stride, bool multilinear,
                     handle dtype, bool validate) {
  Call call("interpolation_map");
  const View rows = call.input("coordinates", coordinates);
  const View places = call.input("points", points);
  const std::vector<double> sizes = call.reals("voxel_size", voxel_size);
  if (sizes.size() > PerAxis::max_size) {
    detail::fail(call.name(), "voxel_size must be one number or one for each axis, got ",
                 sizes.size());
  }
  const InterpolationOptions options{
      .batch_dims = call.optional_small_input("batch_dims", batch_dims),
      .point_batch_dims = call.optional_small_input("point_batch_dims", point_batch_dims),
      .point_clouds = call.optional_input("point_clouds", point_clouds),
      .voxel_size = PerAxis(std::span(sizes)),
      .stride = call.integers("stride", stride),
      .multilinear = multilinear,
      .dtype = call.dtype("dtype", dtype).value_or(DType::float32),
      .validate = validate};
  InterpolationMap result = call.run(
      [&](const Context& context) { return interpolation_map(context, rows, places, options); });
  return call.outputs(result.kernel_map, result.weights);
}

void bind_coordinate_sets(nb::module_& module) {
  bind(module, "prune_coordinates", prune, "coordinates", "mask", nb::kw_only(), "batch_dims",
       "validate");
  bind(module, "interpolation_map", map_points, "coordinates", "points", nb::kw_only(),
       "batch_dims", "point_batch_dims", "point_clouds", "voxel_size", "stride", "multilinear",
       "dtype", "validate");
}

const Subject subject(bind_coordinate_sets);

}  // namespace
}  // namespace plait::python
