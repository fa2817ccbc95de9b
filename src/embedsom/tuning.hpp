// The constants that tune SOM training and the EmbedSOM projection. Those that define the method
// are in problem.hpp, and the error limits of the float32 fit are in fit_float32.hpp.
#pragma once

#include <cstdint>

namespace plait::detail::som {

/// The neighbour-list entries, of 8 bytes each in float32, in one chunk of points. A GPU gets long
/// launches, and a CPU keeps the lists in its cache.
inline constexpr int64_t gpu_chunk_neighbors = int64_t{1} << 25;
inline constexpr int64_t cpu_chunk_neighbors = int64_t{1} << 20;
/// The most bytes in a chunk of points that must be uploaded or made contiguous.
inline constexpr int64_t chunk_point_bytes = int64_t{256} << 20;

/// Up to this many landmarks (16 MB), a float32 projection always makes the table of pairs.
inline constexpr int small_table_landmarks = 2048;
/// Up to this many (1 GB), it does if the points have at least as many pairs as the table.
inline constexpr int max_table_landmarks = 16384;

/// The most shared memory, in bytes, that the GPU's lists take when the table is not resident. The
/// table is then read through L1, which gets what shared memory leaves.
inline constexpr int max_list_shared_bytes = 96 << 10;
/// The most blocks of the float64 fit for each multiprocessor.
inline constexpr int fit_float64_blocks = 8;
/// The points in a chunk of the GPU's segmented sum. A thread adds up to two chunks' points itself,
/// so the chunks are short. This sets the order of the sums, and so their last bits.
inline constexpr int totals_chunk_points = 64;

}  // namespace plait::detail::som
