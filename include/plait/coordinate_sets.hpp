// New sets of coordinates from old ones, and the map from a set to points. The conventions of
// coordinates.hpp apply. sparse_pool moves features along the maps that these lead to.
#pragma once

#include <optional>

#include "plait/array.hpp"
#include "plait/voxels.hpp"

namespace plait {

/// The result of prune_coordinates, for M kept rows.
struct PrunedCoordinates {
  /// [M, D]: the kept rows, in their order.
  Array coordinates;
  /// int64 [1, M]: the input row of each, as a kernel map.
  Array kernel_map;
  /// The row boundaries of the output's clouds, if the input had any.
  std::optional<Array> batch_dims;
};

/// Keeps the rows that a mask selects. This waits for the stream.
/// @param context Where the operation runs.
/// @param coordinates int32 or int64, [N, D], in any order.
/// @param mask bool, [N].
/// @param options The clouds.
/// @return The kept rows, and where each came from.
PrunedCoordinates prune_coordinates(const Context& context, const View& coordinates,
                                    const View& mask, const BatchOptions& options = {});

/// The options of union_coordinates.
struct UnionOptions {
  /// The B + 1 row boundaries of the first set's clouds. Give both kinds of boundaries, or neither.
  std::optional<View> first_batch_dims = {};
  /// The B + 1 row boundaries of the second set's clouds.
  std::optional<View> second_batch_dims = {};
  /// Whether to check boundaries that lie on a GPU.
  bool validate = true;
};

/// The result of union_coordinates.
struct UnitedCoordinates {
  /// [U, D]: the cells of both sets, sorted and distinct.
  Array coordinates;
  /// The int64 row boundaries of the output's clouds, if the inputs had any.
  std::optional<Array> batch_dims;
};

/// Finds, for each cloud, the cells that are in either of two sets. This waits for the stream.
/// @param context Where the operation runs.
/// @param first int32 or int64, [N, D], in any order.
/// @param second [M, D], of the same type.
/// @param options The clouds.
/// @return The union.
UnitedCoordinates union_coordinates(const Context& context, const View& first, const View& second,
                                    const UnionOptions& options = {});

/// The options of interpolation_map.
struct InterpolationOptions {
  /// The B + 1 row boundaries of the coordinates' clouds. Without them, all rows are one cloud.
  std::optional<View> batch_dims = {};
  /// The B + 1 boundaries of the points' clouds. Several clouds need these or `point_clouds`.
  std::optional<View> point_batch_dims = {};
  /// int32 or int64, [Q]: each point's cloud. A point of no cloud of the coordinates finds nothing.
  std::optional<View> point_clouds = {};
  /// The length of one unit of the coordinates, in the points' units.
  PerAxis voxel_size = 1.0;
  /// The step between the set's cells: one positive value, or one per axis.
  Dims stride = {1};
  /// Whether a point takes the 2^D cells around it, or only the one that it lies in.
  bool multilinear = true;
  /// The type of the weights, float32 or float64.
  DType dtype = DType::float32;
  /// Whether to check that the rows are sorted and the boundaries valid. On a GPU this waits.
  bool validate = true;
};

/// The result of interpolation_map, for sparse_pool.
struct InterpolationMap {
  /// int32 [2^D, Q], or [1, Q]: the last row at each corner, or -1. The last axis varies fastest.
  Array kernel_map;
  /// Each corner's multilinear weight, in the same shape. There are none without `multilinear`.
  std::optional<Array> weights;
};

/// Finds the cells around each point. A row stands at its coordinates, and a point at
/// `point / voxel_size`, which is computed in float64. A point that is not finite finds nothing.
/// @param context Where the operation runs.
/// @param coordinates Sorted int32 or int64 coordinates, [N, D], which are multiples of the stride.
/// @param points float32 or float64, [Q, D], in any order.
/// @param options The clouds and the grid.
/// @return The rows and weights of each point.
InterpolationMap interpolation_map(const Context& context, const View& coordinates,
                                   const View& points, const InterpolationOptions& options = {});

}  // namespace plait
