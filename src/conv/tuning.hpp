// The constants that tune sparse convolution. conv/split_k.hpp explains waves and slots.
//
// Those of split-K set the order of the weight gradient's sums, and so its last bits. The tile
// shapes of the GPU's kernels stand beside their launches, in conv/cuda/*.cu.
#pragma once

#include <cstdint>

namespace plait::detail::conv {

// The plan.

/// A map with this many pairs of tiles for each multiprocessor, or fewer, is scheduled by their
/// numbers of taps alone. Its rows are all in the cache anyway.
inline constexpr int gpu_waves_by_load = 6;
/// The bits of a row's key, under 27 taps or more. Eight maps with short keys take two radix passes
/// together. Up to this many rows, such keys leave a tile under 1% more taps than long ones.
inline constexpr int short_key_bits = 17;
inline constexpr int long_key_bits = 26;
inline constexpr int64_t max_rows_for_short_keys = 1 << 17;
/// Kernels of up to 8 taps have the shortest keys. From this many rows on, the passes that they
/// save repay a sort of their own.
inline constexpr int64_t min_rows_for_own_sort = 1 << 19;
/// The most maps whose rows a GPU sorts together.
inline constexpr int gpu_maps_per_sort = 64;

// The choice of a GPU kernel.

/// A grouped convolution needs this many weights in a group's matrix to use a tiled kernel.
inline constexpr int min_tiled_group_weights = 16;
/// float32 uses bf16x3 from this many input and output channels on. Splitting the floats costs a
/// pass over them. At 64 channels the weight gradient only just repays it, and at 256 the products
/// take under half the time of plain multiply-adds.
inline constexpr int min_channels_for_bf16x3 = 64;
/// The warp-specialized kernel divides a tile's taps between two blocks if there are this many, and
/// if tiles of up to 128 columns fill the multiprocessors at most so many times.
inline constexpr int min_taps_to_split = 9;
inline constexpr int max_waves_by_tap = 2;
/// Up to this many times, it gives each of those tiles a block of its own.
inline constexpr int max_waves_by_tile = 3;
/// From this many columns in a block, mma.sync copies its weights past the L1 cache, where few
/// other blocks would find them. That takes 2 to 5% off the time on an H100.
inline constexpr int min_width_past_l1 = 128;

// Split-K of the tiled weight gradient on a GPU.

/// There is a wave for every 2^this hits beyond two for each target. A wave costs a set of partial
/// sums, and pays by the rows that it then finds in the cache.
inline constexpr int wgrad_wave_hits_log2 = 20;
inline constexpr int wgrad_max_waves = 8;
/// Slots are added only while each has hits for this many steps of the main loop.
inline constexpr int wgrad_min_steps = 8;

// Split-K of the direct weight gradient on a GPU.

/// There are enough slots to give each multiprocessor this many threads, up to the limit below.
inline constexpr int64_t direct_wgrad_threads = 1024;
inline constexpr int direct_wgrad_max_slots = 8192;
/// Slots are added only while each has this many hits.
inline constexpr int direct_wgrad_min_hits = 64;

// Split-K of the weight gradient on the CPU.

/// The waves together hold about this many partial sums for each slot, up to the limit below. The
/// rows of a short wave stay in the cache from one tap to the next.
inline constexpr int64_t cpu_wgrad_partial_sums = int64_t{1} << 17;
inline constexpr int cpu_wgrad_max_waves = 256;
/// The slots wanted in a wave. It is fixed, so that results do not depend on the thread count.
inline constexpr int cpu_wgrad_slots = 64;
/// Slots are added only while each has this many hits.
inline constexpr int cpu_wgrad_min_hits = 1024;
/// The hits that are multiplied at once. At 64 channels their rows stay in the L1 cache.
inline constexpr int cpu_wgrad_chunk_hits = 48;

}  // namespace plait::detail::conv
