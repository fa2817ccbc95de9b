// The nodes that go between points and cells. Points are the float32 or float64 rows of a node, one
// for each cell of some level, whose clouds they share.
#pragma once

#include "network/graph/graph.hpp"
#include "plait/coordinate_sets.hpp"
#include "plait/pooling.hpp"

namespace plait::detail::network {

/// The rows that lie in each voxel, in the user's order, in the terms of segment_reduce.
struct VoxelRows {
  Array boundaries;
  /// Every row. Those without a voxel come after the first `places`.
  Array rows;
  int64_t places;

  View order() const { return {rows.data<int64_t>(), {places}, rows.device()}; }
};

struct Voxelized {
  OwnedLevel level;
  VoxelRows rows;
};

/// The cells that the points on `level` lie in. It waits.
Voxelized voxels_of(const Operation& op, const Node& node, const Level& level, const View& points);

/// The map of a devoxelize or interpolate node, from the rows of `sources` to the points on
/// `level`.
InterpolationMap map_to_points(const Operation& op, const Node& node, const Level& sources,
                               const Level& level, const View& points);

inline PoolOptions pool_options(const InterpolationMap& map) {
  return {.weights = map.weights ? std::optional<View>(*map.weights) : std::nullopt};
}

/// Writes the gradient of an interpolate node's points, [Q, D], from that of its result.
void differentiate_points(const Operation& op, const Node& node, const InterpolationMap& map,
                          const View& features, const View& grad, Matrix points_grad);

/// Writes packed cells as floating values.
PLAIT_PER_DEVICE(void cells_as_values(const Operation& op, Integers cells, int64_t count,
                                      Matrix to))

/// The voxel of each of `count` sorted rows, or -1, and the user's row that it is, if they differ.
struct VoxelOfRow {
  Integers voxel;
  Integers user_row;
  int64_t count;
  int64_t voxels;

  /// A row without a voxel sorts after all others.
  PLAIT_INLINE int64_t key(int64_t row) const { return voxel[row] < 0 ? voxels : voxel[row]; }
};

/// Writes each row's key and its user's row, [N, 2].
PLAIT_PER_DEVICE(void write_voxel_keys(const Operation& op, VoxelOfRow rows, int64_t* keys))
/// Writes where each voxel's rows begin among those that `order` sorts by key, [V + 1].
PLAIT_PER_DEVICE(void find_voxel_boundaries(const Operation& op, VoxelOfRow rows,
                                            const int64_t* order, int64_t* boundaries))

/// Writes the derivatives of multilinear weights, [2^D, Q], along one axis and in units of a cell.
/// `bit` is set in the numbers of that axis's high corners.
PLAIT_PER_DEVICE(void weight_slopes(const Operation& op, Shape shape, Matrix weights, int64_t bit,
                                    Matrix slopes))

}  // namespace plait::detail::network
