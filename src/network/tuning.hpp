// The constants of the network engine. Those of the column sums set the order of a batch norm's
// sums, and so their last bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::detail::network {

/// The rows that the CPU sums in the type of the computation. At 64 channels of two arrays they fit
/// the L1 cache, where the later spans of a row then find them.
inline constexpr std::int64_t cpu_rows_per_part = 64;
/// A GPU sums with about this many threads, but gives each at least so many rows.
inline constexpr std::int64_t gpu_summing_threads = 1 << 17;
inline constexpr std::int64_t gpu_min_rows_per_part = 8;
/// The parts that one thread adds up, in float64.
inline constexpr std::int64_t parts_per_thread = 64;
/// The parts that a GPU adds up in the kernel that uses their total.
inline constexpr std::int64_t gpu_last_parts = 1024;

/// The rows of an instance norm that one thread sums.
inline constexpr std::int64_t instance_norm_rows_per_part = 32;

/// The blocks of a GPU's batch norm on each multiprocessor, in the forward and the backward pass.
inline constexpr int gpu_norm_blocks = 3;
inline constexpr int gpu_norm_grad_blocks = 3;
/// A block that sums takes at least this many steps of rows, since it leaves a part to add up.
inline constexpr int gpu_norm_min_summed_steps = 8;
/// Rows of up to this many bytes take one launch for each direction, in place of three.
inline constexpr std::int64_t gpu_one_launch_norm_bytes = 24 << 20;
/// That launch waits for room for all of its blocks. It takes fewer than would fit, so that it need
/// not wait for another stream's kernel, such as an all-reduce.
inline constexpr int gpu_one_launch_norm_blocks = 2;
/// A GPU keeps a value of up to this many bytes for the backward pass, where it could restore it.
inline constexpr std::int64_t gpu_kept_value_bytes = 12 << 20;

/// A GPU makes the plans of several maps together while those have fewer than this many entries.
/// They then take about 500 MB. With 2^25, networks on eight scans take 1 to 3% longer on an H100.
inline constexpr int gpu_entries_at_once = 56 << 20;

/// Downsampled levels are made together while their copies of the finest have at most this many
/// rows. Up to there a sort's time is mostly its fixed cost.
inline constexpr std::int64_t gpu_coarse_rows = 1 << 19;
inline constexpr std::int64_t cpu_coarse_rows = 1 << 10;

/// The CPU's batch norm walks down a strip of rows with one vector. A pass that writes takes lower
/// strips than one that sums, since the rows of 512 channels share a few sets of the L1 cache.
inline constexpr std::int64_t cpu_norm_rows_per_sum = 16;
inline constexpr std::int64_t cpu_norm_rows_per_write = 4;
/// It prefetches this far beyond the strip, which at 32 channels would be too near.
inline constexpr std::size_t cpu_norm_prefetch_bytes = 2048;
/// Each block of rows has its own sums, and a thread is worth waking for so many values.
inline constexpr std::int64_t cpu_norm_rows_per_block = 512;
inline constexpr std::int64_t cpu_norm_values_per_thread = 1 << 16;

/// How often a slab is planned again with its highest buffer placed first.
inline constexpr int workspace_retries = 8;
/// Each buffer of a workspace is planned this share larger than the most that a run has needed, so
/// that a slightly larger cloud needs no new plan.
inline constexpr std::size_t workspace_headroom_divisor = 64;

}  // namespace plait::detail::network
