// From points or coordinates to distinct cells. The conventions of coordinates.hpp apply.
// The size of each result depends on the data, so these functions wait for the stream.
#pragma once

#include <optional>
#include <span>

#include "plait/array.hpp"

namespace plait {

struct BatchOptions {
  std::optional<View> batch_dims = {};
  bool validate = true;
};

struct UniqueCoordinates {
  Array coordinates;
  /// [N + 1]: each input's output row, then the count. int64, or the type of `batch_dims`.
  Array inverse;
};

/// The distinct rows of each cloud of sorted coordinates.
UniqueCoordinates unique_coordinates(const Context& context, const View& coordinates,
                                     const BatchOptions& options = {});

struct Downsampled {
  Array coordinates;
  /// int64 [N]: each input's output row.
  Array inverse;
  std::optional<Array> batch_dims;
};

/// The distinct values of floor(c / stride) * stride, sorted. The input needs no order.
/// `stride` holds one value, or one per axis.
Downsampled downsample(const Context& context, const View& coordinates, const Dims& stride,
                       const BatchOptions& options = {});

/// Real numbers for the axes: one for all of them, or one each.
class PerAxis {
 public:
  static constexpr int max_size = 8;

  PerAxis(double value) : PerAxis({value}) {}
  PerAxis(std::initializer_list<double> values)
      : PerAxis(std::span(values.begin(), values.size())) {}
  explicit PerAxis(std::span<const double> values);

  int size() const { return size_; }
  double operator[](int axis) const { return values_[axis]; }

 private:
  std::array<double, max_size> values_{};
  int size_;
};

/// The half-open box low <= p < high, in the points' units.
struct Crop {
  PerAxis low;
  PerAxis high;
};

/// How a voxel's features follow from its points'. `none` keeps them all, padded with 0.
enum class Reduce : std::uint8_t { mean, sum, max, first, none };

struct VoxelizeOptions {
  /// [N, C]. `mean` and `sum` need a floating type, `max` a real one.
  std::optional<View> features = {};
  std::optional<View> batch_dims = {};
  PerAxis origin = 0.0;
  std::optional<Crop> crop = {};
  Reduce reduce = Reduce::mean;
  /// Limits per voxel and per cloud. Both keep what comes first in the input.
  std::optional<std::int64_t> max_points = {};
  std::optional<std::int64_t> max_voxels = {};
  bool validate = true;
};

struct Voxels {
  /// int32 [V, D], sorted and distinct.
  Array coordinates;
  /// [V, C], or [V, max_points, C] for Reduce::none.
  std::optional<Array> features;
  /// int64 [N]: each point's voxel, or -1 for a non-finite or dropped point.
  Array inverse;
  /// int64 [V]: the points kept in each voxel.
  Array counts;
  std::optional<Array> batch_dims;
};

/// Groups points, [N, D], by their cell floor((p - origin) / voxel_size), computed in float64.
Voxels voxelize(const Context& context, const View& points, const PerAxis& voxel_size,
                const VoxelizeOptions& options = {});

}  // namespace plait
