// Finds the voxels of a node's points and the cells around them, and differentiates by the points.
#include "network/points/points.hpp"

#include "network/levels/cells.hpp"
#include "plait/coordinates.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {

Voxelized voxels_of(const Operation& op, const Node& node, const Level& level, const View& points) {
  VoxelizeOptions options;
  options.batch_dims = level.boundaries;
  options.validate = false;
  Voxels voxels = voxelize(op.context(), points, PerAxis(node.voxel_size), options);
  const VoxelOfRow rows{integers_of(voxels.inverse),
                        level.order ? integers_of(*level.order) : Integers{nullptr, false},
                        level.rows(), voxels.coordinates.shape()[0]};

  const Array keys = op.scratch(DType::int64, {rows.count, 2});
  PLAIT_ON_DEVICE(write_voxel_keys, op, rows, keys.mutable_data<int64_t>());
  Array order =
      arg_sort_coordinates(op.context(), keys, {.dtype = DType::int64, .validate = false});
  Array boundaries = op.result(DType::int64, {rows.voxels + 1});
  PLAIT_ON_DEVICE(find_voxel_boundaries, op, rows, order.data<int64_t>(),
                  boundaries.mutable_data<int64_t>());
  const View last(boundaries.data<int64_t>() + rows.voxels, {1}, op.device());
  const int64_t places = *to_host(op.context(), last).data<int64_t>();
  return {{std::move(voxels.coordinates), std::move(voxels.batch_dims)},
          {std::move(boundaries), std::move(order), places}};
}

InterpolationMap map_to_points(const Operation& op, const Node& node, const Level& sources,
                               const Level& level, const View& points) {
  return interpolation_map(op.context(), sources.cells, points,
                           {.batch_dims = sources.boundaries,
                            .point_batch_dims = level.boundaries,
                            .voxel_size = PerAxis(node.voxel_size),
                            .stride = Dims(std::span(node.stride)),
                            .multilinear = node.op == Op::interpolate,
                            .dtype = precision_of(node.dtype),
                            .validate = false});
}

void differentiate_points(const Operation& op, const Node& node, const InterpolationMap& map,
                          const View& features, const View& grad, Matrix points_grad) {
  const Array& weights = *map.weights;
  const Shape shape{grad.shape()[0], node.channels};
  const Array slopes = op.scratch(weights.dtype(), weights.shape());
  const Array products = op.scratch(weights.dtype(), grad.shape());
  const Array column = op.scratch(weights.dtype(), {shape.rows, 1});
  const int64_t axes = std::ssize(node.stride);
  for (int64_t axis = 0; axis < axes; ++axis) {
    PLAIT_ON_DEVICE(weight_slopes, op, {weights.shape()[0], shape.rows}, Matrix::of(weights),
                    int64_t{1} << (axes - 1 - axis), Matrix::of(slopes));
    const Pooled change =
        sparse_pool(op.context(), features, map.kernel_map, Reduce::sum, {.weights = slopes});
    PLAIT_ON_DEVICE(combine, op, shape, Arithmetic::multiply, Matrix::of(change.values),
                    Matrix::of(grad), Matrix::of(products));
    PLAIT_ON_DEVICE(reduce_channels, op, shape, Matrix::of(products), false, Matrix::of(column));
    const double edge = node.voxel_size[axis] * static_cast<double>(node.stride[axis]);
    PLAIT_ON_DEVICE(apply_epilogue, op, {shape.rows, 1}, Matrix::of(column),
                    {.activation = {Function::affine, 1 / edge, 0}},
                    points_grad.from_channel(axis));
  }
}

}  // namespace plait::detail::network
