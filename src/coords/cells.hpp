// The per-device functions behind plait/voxels.hpp. Their arguments have already been checked.
#pragma once

#include "coords/arguments.hpp"
#include "plait/voxels.hpp"
#include "primitives/clouds.hpp"
#include "primitives/groups.hpp"

namespace plait::detail::coords {

/// Implements unique_coordinates.
PLAIT_PER_DEVICE(UniqueCoordinates find_unique(const Operation& op, const CloudsArgument& sorted))

/// Implements downsample.
PLAIT_PER_DEVICE(Downsampled find_coarse_cells(const Operation& op, const CloudsArgument& fine,
                                               const AxisValues<int64_t>& stride))

/// The grid that points are binned into, in the points' units.
struct VoxelGrid {
  AxisValues<double> origin;
  AxisValues<double> size;
  /// The limits of the crop. Without a crop they are infinite.
  AxisValues<double> low;
  AxisValues<double> high;
};

/// The checked arguments of voxelize.
struct VoxelProblem {
  /// The points, with one channel for each axis.
  Values points;
  const BatchArgument& batch;
  VoxelGrid grid;
  std::optional<Values> features;
  Reduce reduce;
  std::optional<int64_t> max_points;
  std::optional<int64_t> max_voxels;
};

/// Implements voxelize.
PLAIT_PER_DEVICE(Voxels find_voxels(const Operation& op, const VoxelProblem& problem))

}  // namespace plait::detail::coords
