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

/// Inclusive limits on each axis, for all clouds.
struct Bounds {
  Dims low;
  Dims high;
};

struct SortOptions {
  std::optional<View> batch_dims = {};
  /// The result's integer type. By default that of `batch_dims`, or else int32 where N fits.
  std::optional<DType> dtype = {};
  /// Whether columns share a key. It affects speed only.
  bool enable_flattening = true;
  /// Saves one pass over the coordinates. A row outside them is an error.
  std::optional<Bounds> bounds = {};
  bool validate = true;
};

/// The stable permutation p, [N], for which coordinates[p] is sorted.
Array arg_sort_coordinates(const Context& context, const View& coordinates,
                           const SortOptions& options = {});

/// arg_sort_coordinates, with int64 as the default type.
Array build_sorted_index(const Context& context, const View& coordinates,
                         const SortOptions& options = {});

struct QueryOptions {
  std::optional<View> source_batch_dims = {};
  std::optional<View> target_batch_dims = {};
  /// int32 or int64. By default the type of the batch_dims, or else of the coordinates.
  std::optional<DType> index_dtype = {};
  bool validate = true;
};

/// The kernel map, [K, targets]: entry (k, j) is the last row of target j's cloud in `sources` that
/// equals targets[j] + offsets[k], or -1. Sources and targets are sorted; offsets need no order.
Array query_sorted_index_with_offsets(const Context& context, const View& sources,
                                      const View& targets, const View& offsets,
                                      const QueryOptions& options = {});

enum class OffsetLayout : std::uint8_t {
  minuet,       ///< the last axis varies fastest
  minkowski,    ///< the first axis varies fastest
  torchsparse,  ///< as minkowski for an odd kernel volume, otherwise as minuet
};

struct OffsetOptions {
  Dims stride = {1};
  Dims dilation = {1};
  OffsetLayout layout = OffsetLayout::minuet;
};

/// A kernel's offsets, int32 [K, ndim], in host memory. An axis of size k has the taps
/// -(k - 1) / 2 to k / 2, times stride and dilation. Each Dims holds one value, or one per axis.
Array kernel_offsets(int ndim, const Dims& kernel_size, const OffsetOptions& options = {});

}  // namespace plait
