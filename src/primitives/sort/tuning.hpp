// The sizes and thresholds of the row sort and the column sort. They affect speed only. Those that
// also fix a layout of shared memory are checked by static_asserts in the kernels.
#pragma once

#include <cstdint>

namespace plait::detail::sort_tuning {

// The row sort on the CPU.

/// Rows up to which comparing them is faster than making keys.
inline constexpr std::int64_t cpu_max_compared_rows = 6;
/// Items up to which a bucket is sorted by insertion.
inline constexpr std::int64_t cpu_max_insertion_items = 24;
/// Items in a bucket that counts as fitting the cache. With their spare buffer they take 256 kB.
inline constexpr std::int64_t cpu_cached_items = 16384;
/// Bits in a digit of the MSD passes, which partition a bucket that does not fit the cache.
inline constexpr int cpu_msd_digit_bits = 8;
/// The most bits in a digit of the LSD passes, which sort a bucket in the cache.
inline constexpr int cpu_lsd_digit_bits = 11;
/// Rows in one task of a parallel loop.
inline constexpr std::int64_t cpu_task_rows = 16384;

// The row sort on the GPU.

/// Threads in a block: one for each pair of digit values.
inline constexpr int gpu_row_threads = 512;
/// The most items of a tile that one thread holds in registers.
inline constexpr int gpu_row_items = 16;
/// The fewest rows for which a block is launched, if there are several.
inline constexpr std::int64_t gpu_min_block_rows = 1024;
/// Buckets of the bucket sort: four for each thread, whose counts are one 16-byte access.
inline constexpr int gpu_buckets = 2048;
/// The most items that a block sorts in shared memory at once. They take 128 kB.
inline constexpr int gpu_max_shared_items = 16384;
/// Comparisons for each item, past which a bitonic network is faster than ranking within bins.
inline constexpr std::int64_t gpu_max_bin_comparisons = 256;

// The column sort.

/// Rows that a CPU thread orders in its cache at a time. A position among them must fit 16 bits.
inline constexpr int cpu_column_tile_rows = 1 << 16;
/// The fewest rows, and the fewest bits in the leading digit, for which the CPU partitions by that
/// digit first and sorts each part in its cache.
inline constexpr std::int64_t cpu_min_msd_rows = 1 << 17;
inline constexpr int cpu_min_msd_bits = 5;
/// Threads in a GPU block. Stores limit a pass, and a larger tile writes longer runs: two blocks of
/// 512 take a third longer.
inline constexpr int gpu_column_threads = 1024;
/// Rows for each GPU thread.
inline constexpr int gpu_column_items = 16;

}  // namespace plait::detail::sort_tuning
