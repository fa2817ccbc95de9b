// The entry points prune_coordinates, union_coordinates and interpolation_map.
#include "coords/sets.hpp"

#include <cmath>

#include "primitives/clouds.hpp"

namespace plait {
namespace detail::coords {
namespace {

void check_points(const Operation& op, const View& points, const Clouds& cells,
                  const InterpolationOptions& options) {
  const auto expect_real = [&](const char* name, DType dtype) {
    if (dtype != DType::float32 && dtype != DType::float64) {
      op.fail<TypeError>(name, " must be float32 or float64, got ", dtype);
    }
  };
  expect_real("points", points.dtype());
  expect_real("dtype", options.dtype);
  expect_rows(op, "points", points);
  if (points.shape()[1] != cells.dims) {
    op.fail("points must have the coordinates' ", cells.dims, " axes, got shape ", points.shape());
  }
  if (cells.count() > INT32_MAX) {
    op.fail("coordinates must have at most ", INT32_MAX, " rows, got ", cells.count());
  }
  if (!options.point_clouds) return;
  if (options.point_batch_dims) op.fail("give point_batch_dims or point_clouds, but not both");
  op.expect_index_type("point_clouds", options.point_clouds->dtype());
  op.expect_on_device("point_clouds", *options.point_clouds);
  if (options.point_clouds->shape() != Dims{points.shape()[0]}) {
    op.fail("point_clouds must have an entry for each of the ", points.shape()[0],
            " points, got shape ", options.point_clouds->shape());
  }
}

void set_grid(const Operation& op, const InterpolationOptions& options,
              InterpolationProblem& problem) {
  const int dims = problem.cells.dims;
  problem.voxel_size = for_each_axis(op, "voxel_size", options.voxel_size, dims);
  problem.stride = positive_for_each_axis(op, "stride", options.stride, dims);
  for (int axis = 0; axis < dims; ++axis) {
    if (!std::isfinite(problem.voxel_size[axis]) || problem.voxel_size[axis] <= 0) {
      op.fail("voxel_size must be positive and finite, got ", problem.voxel_size[axis]);
    }
    if (problem.stride[axis] > INT32_MAX) {
      op.fail("stride must be at most ", INT32_MAX, ", got ", problem.stride[axis]);
    }
  }
  problem.corners = options.multilinear ? 1 << dims : 1;
}

}  // namespace
}  // namespace detail::coords

PrunedCoordinates prune_coordinates(const Context& context, const View& coordinates,
                                    const View& mask, const BatchOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "prune_coordinates");
  const CloudsArgument rows(op, "coordinates", coordinates, "batch_dims", options.batch_dims);
  if (mask.dtype() != DType::bool_) op.fail<TypeError>("mask must be bool, got ", mask.dtype());
  if (mask.shape() != Dims{rows.clouds().count()}) {
    op.fail("mask must have an entry for each of the ", rows.clouds().count(), " rows, got shape ",
            mask.shape());
  }
  op.expect_on_device("mask", mask);
  if (options.validate) rows.batch().check(op);
  const Packed flags(op, mask);
  return PLAIT_ON_DEVICE(prune, op, rows.clouds(), static_cast<const uint8_t*>(flags.data()),
                         rows.batch().dtype());
}

UnitedCoordinates union_coordinates(const Context& context, const View& first, const View& second,
                                    const UnionOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "union_coordinates");
  const CloudsArgument one(op, "first", first, "first_batch_dims", options.first_batch_dims);
  const CloudsArgument other(op, "second", second, "second_batch_dims", options.second_batch_dims);
  const Clouds& a = one.clouds();
  const Clouds& b = other.clouds();
  if (a.dtype != b.dtype) {
    op.fail<TypeError>("second must be ", a.dtype, ", as first is, got ", b.dtype);
  }
  if (a.dims != b.dims) op.fail("second must have ", a.dims, " axes, as first has, got ", b.dims);
  if (options.first_batch_dims.has_value() != options.second_batch_dims.has_value()) {
    op.fail("give both first_batch_dims and second_batch_dims, or neither");
  }
  if (a.batches.clouds != b.batches.clouds) {
    op.fail("the sets must have equally many clouds, got ", a.batches.clouds, " and ",
            b.batches.clouds);
  }
  if (options.validate) PLAIT_ON_DEVICE(check_clouds, op, {}, one, &other);

  const Array rows = op.scratch(a.dtype, {a.count() + b.count(), a.dims});
  const Array boundaries = op.scratch(DType::int64, {a.batches.clouds + 1});
  PLAIT_ON_DEVICE(concatenate_clouds, op, a, b, sink_of(rows), boundaries.mutable_data<int64_t>());
  BatchOptions clouds{.validate = false};
  if (options.first_batch_dims) clouds.batch_dims = boundaries;
  Downsampled cells = downsample(context, rows, {1}, clouds);
  return {std::move(cells.coordinates), std::move(cells.batch_dims)};
}

InterpolationMap interpolation_map(const Context& context, const View& coordinates,
                                   const View& points, const InterpolationOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "interpolation_map");
  const CloudsArgument rows(op, "coordinates", coordinates, "batch_dims", options.batch_dims);
  InterpolationProblem problem{};
  problem.cells = rows.clouds();
  check_points(op, points, problem.cells, options);
  set_grid(op, options, problem);
  const int64_t count = points.shape()[0];
  const BatchArgument batch(op, "point_batch_dims", options.point_batch_dims, count);
  if (!options.point_clouds && batch.batches().clouds != problem.cells.batches.clouds) {
    op.fail("the points must be in ", problem.cells.batches.clouds,
            " clouds, as the coordinates are, got ", batch.batches().clouds);
  }
  if (options.validate) {
    PLAIT_ON_DEVICE(check_clouds, op, {.sorted = true}, rows);
    batch.check(op);
  }
  const Packed places(op, points);
  const Packed clouds = options.point_clouds ? Packed(op, *options.point_clouds) : Packed();
  problem.points = {places.data(), points.dtype(), problem.cells.dims, batch.batches()};
  problem.point_clouds = {clouds.data(),
                          options.point_clouds && options.point_clouds->dtype() == DType::int64};

  InterpolationMap result{op.result(DType::int32, {problem.corners, count}), {}};
  problem.kernel_map = result.kernel_map.mutable_data<int32_t>();
  if (options.multilinear) {
    const Array& weights =
        result.weights.emplace(op.result(options.dtype, {problem.corners, count}));
    if (options.dtype == DType::float32) problem.weights = weights.mutable_data<float>();
    if (options.dtype == DType::float64) problem.wide_weights = weights.mutable_data<double>();
  }
  PLAIT_ON_DEVICE(map_points, op, problem);
  return result;
}

}  // namespace plait
