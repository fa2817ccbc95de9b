// The constants that divide the work of SpGEMM. None of them changes a bit of a result.
#pragma once

#include <cstdint>

namespace plait::detail::sparse_ops {

/// The most entries for which it is not first asked whether the result can fit in memory.
inline constexpr std::int64_t spgemm_unquestioned_entries = std::int64_t{1} << 28;
/// The entries in a row of `a` from which that answer is estimated.
inline constexpr std::int64_t spgemm_sampled_entries = 64;
/// With a mask, a row of b that is this many times as long as the mask's row is not read through.
/// It is searched for each of the mask's columns.
inline constexpr std::int64_t spgemm_searched_ratio = 16;

namespace cpu {

/// The terms that a task is expected to have.
inline constexpr std::int64_t spgemm_task_terms = 32768;
/// The most bytes that the dense accumulators of all threads take together.
inline constexpr std::int64_t spgemm_accumulator_bytes = std::int64_t{512} << 20;
/// An accumulator must be cleared once, so it has at most this many columns, and so many more for
/// each entry of the operands.
inline constexpr std::int64_t spgemm_free_columns = 4096;
inline constexpr std::int64_t spgemm_columns_per_entry = 32;
/// How many entries of `a` ahead a row of b is prefetched. Its offset is fetched twice as far
/// ahead.
inline constexpr int spgemm_prefetch_entries = 6;

}  // namespace cpu

// The GPU's constants follow from the size of shared memory, unless they give another reason.
namespace cuda {

/// The warps in a block of the kernels that give each warp its own row.
inline constexpr int spgemm_warps = 4;
/// The threads of a block that shares a longer row.
inline constexpr int spgemm_block_threads = 256;
/// The terms that a thread loads at once.
inline constexpr int spgemm_thread_terms = 4;
/// The most entries of `a`, and the most terms, in a row that one thread merges.
inline constexpr int spgemm_merged_entries = 8;
inline constexpr int spgemm_merged_terms = 64;
/// The most columns, and the most terms, of a row that a warp collects in a hash table.
inline constexpr int spgemm_hashed_columns = 512;
inline constexpr int spgemm_hashed_terms = 16384;
/// The most words of a block's bitmap for each of its threads.
inline constexpr int spgemm_thread_words = 32;
inline constexpr int spgemm_window_columns = 32 * spgemm_thread_words * spgemm_block_threads;
/// The most entries of the result that a warp, and that a block, sums at once.
inline constexpr int spgemm_warp_entries = 512;
inline constexpr int spgemm_block_entries = 4096;

/// The columns of b are numbered if they are more than these, and than so many for each entry.
inline constexpr std::int64_t spgemm_plain_columns = 1 << 24;
inline constexpr std::int64_t spgemm_plain_spread = 4;

/// The most entries in a row of `a` that is no hub.
inline constexpr int spgemm_hub_entries = 16384;
/// The hubs' terms that are sorted at once, and the words of their bitmaps that are held at once.
inline constexpr int spgemm_hub_batch = 1 << 22;
/// The terms of a hub that one warp takes.
inline constexpr int spgemm_hub_tile_terms = 512;
/// Roughly, for an H100: the blocks that run at once, and the terms that the GPU sorts and sums
/// while one block takes one entry of `a`.
inline constexpr int spgemm_resident_blocks = 1024;
inline constexpr int spgemm_sorted_terms_per_step = 400;

}  // namespace cuda
}  // namespace plait::detail::sparse_ops
