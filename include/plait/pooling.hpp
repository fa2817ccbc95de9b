// Pooling over a kernel map or over segments of rows, and the dense form, with their gradients.
// Features are float16, bfloat16, float32 or float64. Sums of the 16-bit types are kept in float32,
// and are rounded once. Every result repeats bit for bit. The conventions of coordinates.hpp apply.
#pragma once

#include <cstdint>
#include <optional>

#include "plait/array.hpp"
#include "plait/voxels.hpp"

namespace plait {

/// The result of sparse_pool and of segment_reduce.
struct Pooled {
  /// A row for each window or segment, of the features' type.
  Array values;
  /// int32, in the shape of `values`: where each maximum came from, or -1 where there was nothing.
  /// It is made only for Reduce::max with `keep_argmax`.
  std::optional<Array> argmax;
};

/// The options of sparse_pool and its gradient.
struct PoolOptions {
  /// Whether Reduce::max also returns the tap of each maximum.
  bool keep_argmax = false;
  /// For Reduce::sum, a factor for each entry of the map, [K, T]. They are float64 beside float64
  /// features, and otherwise float32.
  std::optional<View> weights = {};
};

/// Reduces the features in each window of a kernel map. An empty window gives 0. Of equal maxima
/// the first wins, and NaN wins over every number. This never waits.
/// @param context Where the operation runs.
/// @param features [S, C].
/// @param kernel_map int32 or int64, [K, T]. An entry that names no row of `features` is skipped.
/// @param reduce Reduce::sum, Reduce::mean or Reduce::max.
/// @param options Whether to keep what the gradient of a maximum needs.
/// @return The values, [T, C].
Pooled sparse_pool(const Context& context, const View& features, const View& kernel_map,
                   Reduce reduce, const PoolOptions& options = {});

/// Computes the gradient of sparse_pool with respect to its features. This never waits.
/// @param context Where the operation runs.
/// @param output_grad The gradient of the values, [T, C].
/// @param kernel_map The map that was pooled over, [K, T]. It may name a source any number of
/// times.
/// @param num_sources S, the number of rows of the features.
/// @param reduce The reduction that was used.
/// @param argmax What sparse_pool kept, for Reduce::max only.
/// @param options The weights that were used.
/// @return [S, C].
Array sparse_pool_grad(const Context& context, const View& output_grad, const View& kernel_map,
                       std::int64_t num_sources, Reduce reduce, const std::optional<View>& argmax,
                       const PoolOptions& options = {});

/// The options of segment_reduce and its gradient.
struct SegmentOptions {
  /// int32 or int64, [P]: the row at each place, with no row twice. Without it, place i is row i.
  std::optional<View> order = {};
  /// Whether Reduce::max also returns the row of each maximum.
  bool keep_argmax = false;
  /// Whether to check the boundaries and the order. On a GPU this waits.
  bool validate = true;
};

/// Reduces the features in each segment of consecutive places. An empty segment gives 0. Of equal
/// maxima the first wins, and NaN wins over every number.
/// @param context Where the operation runs.
/// @param features [N, C].
/// @param boundaries int32 or int64, [S + 1], rising from 0 to the number of places.
/// @param reduce Reduce::sum, Reduce::mean, Reduce::max or Reduce::first.
/// @param options The row at each place, and what to keep and to check.
/// @return The values, [S, C].
Pooled segment_reduce(const Context& context, const View& features, const View& boundaries,
                      Reduce reduce, const SegmentOptions& options = {});

/// Computes the gradient of segment_reduce with respect to its features. For Reduce::sum, that
/// gives every row a copy of its segment's row.
/// @param context Where the operation runs.
/// @param output_grad The gradient of the values, [S, C].
/// @param boundaries The boundaries that were reduced over, [S + 1].
/// @param rows N, the number of rows of the features.
/// @param reduce The reduction that was used.
/// @param argmax What segment_reduce kept, for Reduce::max only.
/// @param options The row at each place, and whether to check.
/// @return [N, C]. A row at no place gets 0.
Array segment_reduce_grad(const Context& context, const View& output_grad, const View& boundaries,
                          std::int64_t rows, Reduce reduce, const std::optional<View>& argmax,
                          const SegmentOptions& options = {});

/// The options of to_dense and its gradient.
struct DenseOptions {
  /// The B + 1 boundaries of B clouds among the coordinates. Without them, all are one cloud.
  std::optional<View> batch_dims = {};
  /// The coordinates of the grid's first cell: one value, or one per axis.
  Dims origin = {0};
  /// The spacing of the grid's cells: one positive value, or one per axis.
  Dims stride = {1};
  /// Whether the channels come before the spatial axes, or after them.
  bool channels_first = true;
  /// Whether to check the rows, which waits on a GPU. Unchecked, a row off the grid is left out.
  bool validate = true;
  /// int32 or int64, [N]: the row of the features that belongs to each row of the coordinates.
  std::optional<View> order = {};
};

/// Writes features into a grid of zeros, at the cells `(coordinates - origin) / stride`. Of equal
/// coordinates the last wins. A row outside the grid, or between its cells, throws ValueError.
/// @param context Where the operation runs.
/// @param features [N, C], of any type.
/// @param coordinates Sorted int32 or int64 coordinates, [N, D].
/// @param shape The grid's extent on each of the D axes.
/// @param options The clouds, the grid's place and the layout.
/// @return [B, C, ...shape], or [B, ...shape, C]. B is 1 without `batch_dims`.
Array to_dense(const Context& context, const View& features, const View& coordinates,
               const Dims& shape, const DenseOptions& options = {});

/// Computes the gradient of to_dense with respect to its features.
/// @param context Where the operation runs.
/// @param output_grad The gradient of the grid, of any strides.
/// @param coordinates The coordinates that were written, [N, D].
/// @param options The options that were used.
/// @return [N, C]. A row that a later one overwrote gets 0.
Array to_dense_grad(const Context& context, const View& output_grad, const View& coordinates,
                    const DenseOptions& options = {});

}  // namespace plait
