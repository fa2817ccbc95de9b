// The entry points unique_coordinates, downsample and voxelize, with the checks of their arguments.
#include <algorithm>
#include <cmath>

#include "coords/cells.hpp"

namespace plait {
namespace detail::coords {
namespace {

VoxelGrid checked_grid(const Operation& op, const PerAxis& voxel_size,
                       const VoxelizeOptions& options, int dims) {
  const Crop crop = options.crop.value_or(Crop{-HUGE_VAL, HUGE_VAL});
  const VoxelGrid grid{for_each_axis(op, "origin", options.origin, dims),
                       for_each_axis(op, "voxel_size", voxel_size, dims),
                       for_each_axis(op, "crop", crop.low, dims),
                       for_each_axis(op, "crop", crop.high, dims)};
  for (int axis = 0; axis < dims; ++axis) {
    if (!std::isfinite(grid.size[axis]) || grid.size[axis] <= 0) {
      op.fail("voxel_size must be positive and finite, got ", grid.size[axis]);
    }
    if (!std::isfinite(grid.origin[axis]))
      op.fail("origin must be finite, got ", grid.origin[axis]);
    if (!(grid.low[axis] <= grid.high[axis])) {
      op.fail("crop must have low <= high on each axis, got ", grid.low[axis], " to ",
              grid.high[axis]);
    }
  }
  return grid;
}

void check_limits(const Operation& op, const VoxelizeOptions& options) {
  const auto expect_positive = [&](const char* name, std::optional<int64_t> limit) {
    if (limit && *limit < 1) op.fail(name, " must be at least 1, got ", *limit);
  };
  expect_positive("max_points", options.max_points);
  expect_positive("max_voxels", options.max_voxels);
  if (options.reduce == Reduce::none && !options.max_points) {
    op.fail("reduce \"none\" needs max_points");
  }
}

void check_features(const Operation& op, const View& features, int64_t points, Reduce reduce) {
  op.expect_rank("features", features, 2, "[N, C]");
  op.expect_on_device("features", features);
  if (features.shape()[0] != points) {
    op.fail("features must have a row for each of the ", points, " points, got shape ",
            features.shape());
  }
  if ((reduce == Reduce::mean || reduce == Reduce::sum) && !is_floating(features.dtype())) {
    op.fail<TypeError>("features must be floating for a mean or a sum, got ", features.dtype());
  }
  if (reduce == Reduce::max && !is_real(features.dtype())) {
    op.fail<TypeError>("features must be real numbers for a maximum, got ", features.dtype());
  }
}

}  // namespace
}  // namespace detail::coords

PerAxis::PerAxis(std::span<const double> values) : size_(static_cast<int>(values.size())) {
  if (values.size() > max_size) {
    detail::fail("PerAxis", "at most ", max_size, " axes are supported, got ", values.size());
  }
  std::ranges::copy(values, values_.begin());
}

UniqueCoordinates unique_coordinates(const Context& context, const View& coordinates,
                                     const BatchOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "unique_coordinates");
  const CloudsArgument sorted(op, "coordinates", coordinates, "batch_dims", options.batch_dims);
  if (options.validate) PLAIT_ON_DEVICE(check_clouds, op, {.sorted = true}, sorted);
  return PLAIT_ON_DEVICE(find_unique, op, sorted);
}

Downsampled downsample(const Context& context, const View& coordinates, const Dims& stride,
                       const BatchOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "downsample");
  const CloudsArgument fine(op, "coordinates", coordinates, "batch_dims", options.batch_dims);
  const auto steps = positive_for_each_axis(op, "stride", stride, fine.clouds().dims);
  if (options.validate) fine.batch().check(op);
  return PLAIT_ON_DEVICE(find_coarse_cells, op, fine, steps);
}

Voxels voxelize(const Context& context, const View& points, const PerAxis& voxel_size,
                const VoxelizeOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "voxelize");
  if (!is_real(points.dtype()))
    op.fail<TypeError>("points must be real numbers, got ", points.dtype());
  expect_rows(op, "points", points);
  const auto dims = static_cast<int>(points.shape()[1]);
  const VoxelGrid grid = checked_grid(op, voxel_size, options, dims);
  check_limits(op, options);
  const BatchArgument batch(op, "batch_dims", options.batch_dims, points.shape()[0]);
  if (options.validate) batch.check(op);

  Packed packed_features;
  std::optional<Values> features;
  if (const std::optional<View>& given = options.features) {
    check_features(op, *given, points.shape()[0], options.reduce);
    packed_features = Packed(op, *given);
    features = {packed_features.data(), given->dtype(), given->shape()[1]};
  }
  const Packed packed(op, points);
  const VoxelProblem problem{{packed.data(), points.dtype(), dims},
                             batch,
                             grid,
                             features,
                             options.reduce,
                             options.max_points,
                             options.max_voxels};
  return PLAIT_ON_DEVICE(find_voxels, op, problem);
}

}  // namespace plait
