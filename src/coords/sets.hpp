// The device work of coordinate_sets.hpp.
#pragma once

#include "coords/arguments.hpp"
#include "plait/coordinate_sets.hpp"

namespace plait::detail::coords {

/// `boundaries` is the type of the result's batch_dims, if it is to have any. It waits.
PLAIT_PER_DEVICE(PrunedCoordinates prune(const Operation& op, const Clouds& clouds,
                                         const uint8_t* mask, std::optional<DType> boundaries))

/// Writes the rows of both sets cloud by cloud, and the [B + 1] boundaries of that.
PLAIT_PER_DEVICE(void concatenate_clouds(const Operation& op, const Clouds& first,
                                         const Clouds& second, IntegerSink rows,
                                         int64_t* boundaries))

/// The checked arguments of interpolation_map.
struct InterpolationProblem {
  Clouds cells;
  /// float32 or float64 points, whose own boundaries count only without `point_clouds`.
  Clouds points;
  Integers point_clouds;
  AxisValues<double> voxel_size;
  AxisValues<int64_t> stride;
  int corners;
  int32_t* kernel_map;
  /// At most one of these is set.
  float* weights;
  double* wide_weights;
};

PLAIT_PER_DEVICE(void map_points(const Operation& op, const InterpolationProblem& problem))

}  // namespace plait::detail::coords
