// How a saved network turns raw points into its input.
#pragma once

#include "network/levels/levels.hpp"
#include "plait/voxels.hpp"

namespace plait::detail::network {

struct PointRule {
  /// The points' number of columns, and the one that each of the grid's axes comes from.
  int64_t columns = 0;
  std::vector<int> axis_columns;
  /// For each channel, the column whose mean it is, or -1 if it is that channel's constant.
  std::vector<int> feature_columns;
  std::vector<double> constants;

  /// These follow the grid's axes. Only points in [low, high) get a voxel, whose coordinates are
  /// its cell times the stride.
  std::vector<double> size;
  std::vector<double> origin;
  std::vector<double> low;
  std::vector<double> high;
  Axes stride;
  std::optional<int64_t> max_points;

  /// Narrows [low, high) so that coordinates lie in [0, shape), unless the shape is empty.
  void confine_to(const Axes& shape);
};

/// The network's input for points on the operation's device. The voxels' features are its channels.
Voxels voxelize_points(const Operation& op, const PointRule& rule, const View& points,
                       const std::optional<View>& batch_dims);

}  // namespace plait::detail::network
