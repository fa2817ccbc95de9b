// Sorting integer coordinates and building kernel maps.
//
// Coordinates are [N, D], int32 or int64, with D from 1 to 8. "Sorted" means ascending and
// lexicographic within each cloud, column 0 the most significant. `batch_dims` holds the B + 1 row
// boundaries of B clouds, and every index is global. `batch_dims` and offsets may lie in host
// memory beside GPU coordinates. `validate = false` skips the checks that read device data.
#pragma once

#include <optional>

#include "plait/array.hpp"

namespace plait {

/// Inclusive limits on each axis, for all clouds. Each member holds one value, or one per axis.
struct Bounds {
  /// The smallest coordinate allowed.
  Dims low;
  /// The largest coordinate allowed.
  Dims high;
};

/// The options of arg_sort_coordinates and build_sorted_index.
struct SortOptions {
  /// The B + 1 row boundaries of B clouds. Without them, all rows are one cloud.
  std::optional<View> batch_dims = {};
  /// The result's integer type. By default that of `batch_dims`, or else int32 where N fits.
  std::optional<DType> dtype = {};
  /// Whether several columns may be packed into one sort key. It affects speed only.
  bool enable_flattening = true;
  /// Known limits of the coordinates, which save one pass over them. A row outside them is an
  /// error.
  std::optional<Bounds> bounds = {};
  /// Whether to run the checks that read device data. On a GPU they wait for the stream.
  bool validate = true;
};

/// Sorts coordinates within each cloud, stably.
/// @param context Where the operation runs.
/// @param coordinates int32 or int64, [N, D].
/// @param options The clouds, the result's type and known bounds.
/// @return The permutation p, [N], for which `coordinates[p]` is sorted.
Array arg_sort_coordinates(const Context& context, const View& coordinates,
                           const SortOptions& options = {});

/// Returns the same permutation as arg_sort_coordinates does for `context`, `coordinates` and
/// `options`, but as int64 unless `options.dtype` is set.
Array build_sorted_index(const Context& context, const View& coordinates,
                         const SortOptions& options = {});

/// The options of query_sorted_index_with_offsets.
struct QueryOptions {
  /// The B + 1 row boundaries of the sources' clouds. Give both kinds of boundaries, or neither.
  std::optional<View> source_batch_dims = {};
  /// The B + 1 row boundaries of the targets' clouds.
  std::optional<View> target_batch_dims = {};
  /// The result's type, int32 or int64. By default that of the batch_dims, or else of the
  /// coordinates.
  std::optional<DType> index_dtype = {};
  /// Whether to check that the rows are sorted and the boundaries valid. On a GPU this waits.
  bool validate = true;
};

/// Builds the kernel map of a sparse convolution: the source at each offset from each target.
/// @param context Where the operation runs.
/// @param sources Sorted coordinates, [S, D], to search among.
/// @param targets Sorted coordinates, [T, D], of the same type.
/// @param offsets int32 or int64, [K, D], in any order.
/// @param options The clouds and the result's type.
/// @return [K, T]. Entry (k, j) is the last row of target j's cloud in `sources` that equals
///   `targets[j] + offsets[k]`, or -1 if there is none.
Array query_sorted_index_with_offsets(const Context& context, const View& sources,
                                      const View& targets, const View& offsets,
                                      const QueryOptions& options = {});

/// The order in which a kernel's offsets are listed, named for the library that uses it.
enum class OffsetLayout : std::uint8_t {
  minuet,       ///< the last axis varies fastest
  minkowski,    ///< the first axis varies fastest
  torchsparse,  ///< as minkowski for an odd kernel volume, otherwise as minuet
};

/// The options of kernel_offsets.
struct OffsetOptions {
  /// The spacing of the input's coordinates (the tensor stride): one value, or one per axis.
  Dims stride = {1};
  /// The spacing of the taps, in units of `stride`: one value, or one per axis.
  Dims dilation = {1};
  /// The order of the offsets.
  OffsetLayout layout = OffsetLayout::minuet;
};

/// Lists the offsets of a convolution kernel. An axis of size k has the taps -(k - 1) / 2 to k / 2,
/// times stride and dilation.
/// @param ndim The number of axes, from 1 to 8.
/// @param kernel_size One size, or one per axis.
/// @param options The stride, dilation and order.
/// @return int32 [K, ndim], in host memory.
Array kernel_offsets(int ndim, const Dims& kernel_size, const OffsetOptions& options = {});

}  // namespace plait
