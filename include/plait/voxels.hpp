// Voxelization, downsampling and the removal of duplicate coordinates. The conventions of
// coordinates.hpp apply. The size of each result depends on the data, so these functions wait for
// the stream.
#pragma once

#include <optional>
#include <span>

#include "plait/array.hpp"

namespace plait {

/// The options of unique_coordinates and downsample.
struct BatchOptions {
  /// The B + 1 row boundaries of B clouds. Without them, all rows are one cloud.
  std::optional<View> batch_dims = {};
  /// Whether to run the checks that read device data.
  bool validate = true;
};

/// The result of unique_coordinates.
struct UniqueCoordinates {
  /// [V, D]: the distinct rows, in their order and of the input's type.
  Array coordinates;
  /// [N + 1]: each input's output row, then the count. int64, or the type of `batch_dims`.
  Array inverse;
};

/// Removes the repeated rows within each cloud.
/// @param context Where the operation runs.
/// @param coordinates Sorted int32 or int64 coordinates, [N, D].
/// @param options The clouds, and whether to check the order.
/// @return The distinct rows, and the one that each input became.
UniqueCoordinates unique_coordinates(const Context& context, const View& coordinates,
                                     const BatchOptions& options = {});

/// The result of downsample.
struct Downsampled {
  /// [V, D]: the coarse cells, sorted and distinct, in the input's units and type.
  Array coordinates;
  /// int64 [N]: each input's output row.
  Array inverse;
  /// The row boundaries of the output's clouds, if the input had any.
  std::optional<Array> batch_dims;
};

/// Rounds each coordinate c down to `floor(c / stride) * stride`, and removes the repeated rows.
/// @param context Where the operation runs.
/// @param coordinates int32 or int64, [N, D], in any order.
/// @param stride One positive value, or one per axis.
/// @param options The clouds.
/// @return The coarse cells, and the one that each input fell in.
Downsampled downsample(const Context& context, const View& coordinates, const Dims& stride,
                       const BatchOptions& options = {});

/// A real number for each axis, given as one for all of them or as one each.
class PerAxis {
 public:
  /// The most axes. More values throw ValueError.
  static constexpr int max_size = 8;

  /// Uses `value` for every axis.
  PerAxis(double value) : PerAxis({value}) {}
  /// Uses `values`, one for each axis.
  PerAxis(std::initializer_list<double> values)
      : PerAxis(std::span(values.begin(), values.size())) {}
  /// Uses `values`, one for each axis.
  explicit PerAxis(std::span<const double> values);

  /// Returns the number of values that were given.
  int size() const { return size_; }
  /// Returns value number `axis`, which must be below `size()`.
  double operator[](int axis) const { return values_[axis]; }

 private:
  std::array<double, max_size> values_{};
  int size_;
};

/// The half-open box low <= p < high, in the points' units.
struct Crop {
  /// The lower limits, which are inclusive.
  PerAxis low;
  /// The upper limits, which are exclusive.
  PerAxis high;
};

/// How a voxel's features follow from its points'.
enum class Reduce : std::uint8_t {
  mean,   ///< the mean of each channel
  sum,    ///< the sum of each channel
  max,    ///< the maximum of each channel
  first,  ///< the features of the point that comes first in the input
  none,   ///< the features of every point, padded with 0 to `max_points`
};

/// The options of voxelize.
struct VoxelizeOptions {
  /// The points' features, [N, C]. `mean` and `sum` need a floating type, and `max` a real one.
  std::optional<View> features = {};
  /// The B + 1 row boundaries of B clouds. Without them, all points are one cloud.
  std::optional<View> batch_dims = {};
  /// The lowest corner of cell 0, in the points' units.
  PerAxis origin = 0.0;
  /// A box outside which points are dropped.
  std::optional<Crop> crop = {};
  /// How the features of a voxel's points are combined. `none` needs `max_points`.
  Reduce reduce = Reduce::mean;
  /// The most points kept in a voxel. Those that come first in the input stay.
  std::optional<std::int64_t> max_points = {};
  /// The most voxels kept in a cloud. Those that appear first in the input stay.
  std::optional<std::int64_t> max_voxels = {};
  /// Whether to check `batch_dims` that lie on a GPU.
  bool validate = true;
};

/// The result of voxelize, for V voxels.
struct Voxels {
  /// int32 [V, D]: the voxels' cells, sorted and distinct.
  Array coordinates;
  /// The voxels' features, if the points had any: [V, C], or [V, max_points, C] for Reduce::none.
  std::optional<Array> features;
  /// int64 [N]: each point's voxel, or -1 for a non-finite or dropped point.
  Array inverse;
  /// int64 [V]: the points kept in each voxel.
  Array counts;
  /// The row boundaries of the voxels' clouds, if the points had any.
  std::optional<Array> batch_dims;
};

/// Groups points by their cell, `floor((p - origin) / voxel_size)`, which is computed in float64.
/// @param context Where the operation runs.
/// @param points Real numbers, [N, D].
/// @param voxel_size A voxel's positive edge length, for all axes or for each.
/// @param options The features, the clouds, the grid's origin and the limits.
/// @return The occupied voxels, their features, and the voxel of each point.
Voxels voxelize(const Context& context, const View& points, const PerAxis& voxel_size,
                const VoxelizeOptions& options = {});

}  // namespace plait
