// The sizes and thresholds of the coordinate operations. They affect speed only, never a result.
#pragma once

#include <cstdint>

namespace plait::detail::coords::tuning {

// The kernel map on the CPU.

/// Targets in one tile.
inline constexpr int cpu_tile_targets = 2048;
/// Sources that a tile's window may hold. A tile with a larger window is halved.
inline constexpr int cpu_window_sources = 8 * cpu_tile_targets;
/// Targets in a tile that is halved no further. It compares whole rows instead.
inline constexpr std::int64_t cpu_min_tile_targets = 16;
/// Tasks for each thread. Long runs of tiles keep two threads from faulting in the same fresh page.
inline constexpr std::int64_t cpu_tasks_per_thread = 4;

// The kernel map on the GPU.

/// Threads in a block. There must be a warp for each axis and a thread for each offset.
inline constexpr int gpu_threads = 256;
/// The most offsets that one block answers.
inline constexpr int gpu_max_offsets = 128;
/// The fewest offsets that a block is left with when they are divided up to fill the GPU.
inline constexpr std::int64_t gpu_min_offsets = 8;
/// Blocks on one multiprocessor. With more, the search spills registers and slows by a tenth.
inline constexpr int gpu_resident_blocks = 4;
/// Bytes of shared memory for a block's source keys.
inline constexpr int gpu_window_bytes = 24 << 10;
/// The same for the largest tile, under more than `gpu_many_offsets` offsets.
inline constexpr int gpu_large_window_bytes = 32 << 10;
inline constexpr int gpu_many_offsets = 64;
/// A window that does not fit is staged in up to this many pieces, as where a sparse plane of cells
/// lies next to a full one. Beyond that, a search of global memory takes less time.
inline constexpr int gpu_max_window_pieces = 16;
/// Sources by which each end of a window may be too wide. The search for an end stops there,
/// because a few spare sources cost less than another trip to memory.
inline constexpr int gpu_spare_sources = 32;
/// Keys that a probe steps back over, one at a time, before it falls back on a binary search.
inline constexpr int gpu_max_back_steps = 4;
/// Targets for each thread of a map in ELL form. With three or four, maps take up to a tenth
/// longer.
inline constexpr int gpu_ell_items = 2;

// window_outputs.

/// Outputs of one input row in one pass. A window is separable, so its axes can be applied in
/// separate passes, with repeats dropped in between. With this value, 3x3x3 at stride 2 takes one.
inline constexpr std::int64_t max_outputs_per_pass = 9;
/// Outputs are marked in a bitmap of their grid if it has at most this many bits for each input
/// row. It then takes less memory than their sort would.
inline constexpr std::int64_t bitmap_bits_per_row = 512;
/// A GPU passes over this many more bits in the time that it takes to launch a sort.
inline constexpr std::int64_t gpu_free_bitmap_bits = 1 << 25;
/// About this many threads list the bits.
inline constexpr std::int64_t gpu_listing_threads = 1 << 20;
/// The most outputs that one row marks. Beyond that, the separate passes do less work.
inline constexpr std::int64_t max_marked_outputs = 128;
/// The same for a later window, which is marked from the inputs of the first.
inline constexpr std::int64_t max_outputs_in_turn = 27;

}  // namespace plait::detail::coords::tuning
