// The device side of voxels.hpp. Arguments have been checked.
#pragma once

#include "coords/arguments.hpp"
#include "plait/voxels.hpp"
#include "primitives/clouds.hpp"
#include "primitives/groups.hpp"

namespace plait::detail::coords {

PLAIT_PER_DEVICE(UniqueCoordinates find_unique(const Operation& op, const CloudsArgument& sorted))

PLAIT_PER_DEVICE(Downsampled find_coarse_cells(const Operation& op, const CloudsArgument& fine,
                                               const AxisValues<int64_t>& stride))

struct VoxelGrid {
  AxisValues<double> origin;
  AxisValues<double> size;
  /// The crop. Without one these are infinite.
  AxisValues<double> low;
  AxisValues<double> high;
};

struct VoxelProblem {
  /// The channels are the axes.
  Values points;
  const BatchArgument& batch;
  VoxelGrid grid;
  std::optional<Values> features;
  Reduce reduce;
  std::optional<int64_t> max_points;
  std::optional<int64_t> max_voxels;
};

PLAIT_PER_DEVICE(Voxels find_voxels(const Operation& op, const VoxelProblem& problem))

}  // namespace plait::detail::coords
