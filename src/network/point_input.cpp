// Picks the axes and the features among the columns of raw points, and voxelizes them.
#include "network/point_input.hpp"

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "network/kernels/kernels.hpp"
#include "network/levels/cells.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {
namespace {

/// The least value whose cell is at least `cells`, with the rounding of voxelize. The plain
/// `origin + cells * size` can be a little higher, and would let in a cell beyond the grid.
double grid_end(double origin, double size, double cells) {
  double inside = origin;
  double outside = DBL_MAX;
  while (true) {
    const double middle = std::midpoint(inside, outside);
    if (middle == inside || middle == outside) return outside;
    ((middle - origin) / size < cells ? inside : outside) = middle;
  }
}

/// Copies column `columns[i]` of `from` to column i of `to`, where that is not -1.
void pick_columns(const Operation& op, Matrix from, const std::vector<int>& columns,
                  const Array& to) {
  for (int64_t first = 0, count = 1; first < std::ssize(columns); first += count, count = 1) {
    if (columns[first] < 0) continue;
    while (first + count < std::ssize(columns) &&
           columns[first + count] == columns[first] + count) {
      ++count;
    }
    PLAIT_ON_DEVICE(copy_rows, op,
                    {{to.shape()[0], count},
                     from.from_channel(columns[first]),
                     Matrix::of(to).from_channel(first)});
  }
}

/// The channels of `rows` voxels, from the means of all their columns.
Array features_of(const Operation& op, const PointRule& rule, int64_t rows,
                  const std::optional<Array>& means) {
  const int64_t channels = std::ssize(rule.constants);
  Array features =
      op.result(means ? precision_of(means->dtype()) : DType::float64, {rows, channels});
  if (std::ranges::min(rule.feature_columns) < 0) {
    const Array constants = Array::copy_of(op.context(), View(rule.constants.data(), {channels}));
    const Matrix each_row{constants.mutable_data(), DType::float64, 0};
    PLAIT_ON_DEVICE(copy_rows, op, {{rows, channels}, each_row, Matrix::of(features)});
  }
  if (means) pick_columns(op, Matrix::of(*means), rule.feature_columns, features);
  return features;
}

Array scaled_cells(const Operation& op, const Array& cells, const Axes& stride) {
  AffineCells affine{PerAxisIntegers::of(stride, 1), PerAxisIntegers::of({}, 0), {}, {}};
  for (int axis = 0; axis < max_dims; ++axis) {
    affine.low.values[axis] = INT32_MIN / affine.scale[axis];
    affine.high.values[axis] = INT32_MAX / affine.scale[axis];
  }
  Array scaled = op.result(cells.dtype(), cells.shape());
  if (PLAIT_ON_DEVICE(transform_cells, op, cells, affine, true, sink_of(scaled))) {
    op.fail("a voxel's cell times the input's stride does not fit int32");
  }
  return scaled;
}

}  // namespace

void PointRule::confine_to(const Axes& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t cells = (shape[axis] - 1) / stride[axis] + 1;
    const double end = grid_end(origin[axis], size[axis], static_cast<double>(cells));
    low[axis] = std::max(low[axis], origin[axis]);
    high[axis] = std::max(low[axis], std::min(high[axis], end));
  }
}

Voxels voxelize_points(const Operation& op, const PointRule& rule, const View& points,
                       const std::optional<View>& batch_dims) {
  const Packed packed(op, points);
  const View rows(packed.data(), points.dtype(), points.shape(),
                  View::row_major_strides(points.shape()), op.device());
  const Array positions = op.scratch(rows.dtype(), {rows.shape()[0], std::ssize(rule.size)});
  pick_columns(op, Matrix::of(rows), rule.axis_columns, positions);

  VoxelizeOptions options{.batch_dims = batch_dims,
                          .origin = PerAxis(rule.origin),
                          .crop = Crop{PerAxis(rule.low), PerAxis(rule.high)},
                          .max_points = rule.max_points};
  if (std::ranges::max(rule.feature_columns) >= 0) options.features = rows;
  Voxels voxels = voxelize(op.context(), positions, PerAxis(rule.size), options);
  voxels.features = features_of(op, rule, voxels.coordinates.shape()[0], voxels.features);
  if (rule.max_points) {
    // The limit is for the means alone. A later point still lies in its voxel.
    options.features.reset();
    options.max_points.reset();
    voxels.inverse = voxelize(op.context(), positions, PerAxis(rule.size), options).inverse;
  }
  if (std::ranges::max(rule.stride) > 1) {
    voxels.coordinates = scaled_cells(op, voxels.coordinates, rule.stride);
  }
  return voxels;
}

}  // namespace plait::detail::network
