// The constants that tune the neighbour search. They affect speed only, never a result.
#pragma once

#include <cstdint>

namespace plait::detail::neighbors {

/// An index chooses what to build as if it were to serve this many queries, with this k.
inline constexpr int64_t typical_queries = 10'000;
inline constexpr int64_t typical_k = 10;

/// The spatial search sorts its queries along the curve from this many queries and references on.
/// Below that, sorting costs more than the cache misses that it saves.
inline constexpr int64_t min_points_to_sort_queries = 16384;
/// On a GPU it aims for this many warps for each multiprocessor, so that each takes several rounds.
inline constexpr int64_t spatial_warps_per_multiprocessor = 256;
/// From this k on it selects by buckets. On an H100, a second walk then costs less than the merges.
inline constexpr int min_bucketed_neighbors = 512;

/// The host takes about 25 ns to weigh a cloud. So it weighs more than `max_weighed_clouds` only if
/// one has more references than `small_cloud`, for which the choice of a method matters.
inline constexpr int64_t max_weighed_clouds = 1024;
inline constexpr int64_t small_cloud = 1024;

/// The CPU keeps a list of more neighbours than this unsorted, and sorts it at the end.
inline constexpr int max_sorted_neighbors = 512;

/// The GPU's filter samples this many times sqrt(k * references) references. A sample of S leaves
/// about k * references / S proposals, each of which costs as much as 200 scores, so the total is
/// least near sqrt(200). That is for up to `filter_sample_dims` dimensions. Beyond them a score
/// costs more, and the sample shrinks.
inline constexpr double filter_sample_factor = 14;
inline constexpr int filter_sample_dims = 128;
/// The scratch memory, in bytes, that the GPU's filter aims for when it cuts the queries in chunks.
inline constexpr int64_t filter_scratch_bytes = int64_t{1} << 29;
/// The time that a block of the filter takes to start, counted in tiles of references.
inline constexpr int64_t filter_block_start_tiles = 8;

// The terms of the cost model in cost.cpp, which chooses the algorithm. They were fitted to timings
// of every algorithm on an H100 and on one Zen 4 core. Only the ratios of the totals matter.
//
// A name that ends in `_ns` is a time in nanoseconds. A pair is a query and a reference of its
// cloud. A word is 32 bits of a row, a term is one float32 column of a distance, and an entry is a
// reference that enters a query's list. With fewer queries than `full_queries` a kernel does not
// fill the GPU, and takes as long as with that many.

namespace gpu_spatial_cost {
inline constexpr double call_ns = 3e4;
inline constexpr double build_ns = 7e4;
inline constexpr double build_reference_ns = 0.13;
inline constexpr double full_queries = 8e3;
inline constexpr double query_ns = 0.5;
inline constexpr double neighbor_ns = 0.05;
/// The merges into a list, which end with `min_bucketed_neighbors`.
inline constexpr double squared_k_ns = 4e-5;
inline constexpr double bucketed_full_queries = 2.5e3;
}  // namespace gpu_spatial_cost

namespace gpu_filter_cost {
inline constexpr double call_ns = 4.5e4;
inline constexpr double build_word_ns = 3e-3;
/// Scoring a pair. Up to `max_narrow_dims`, the wgmma kernel holds the queries in registers.
inline constexpr double scoring_full_queries = 256;
inline constexpr int max_narrow_dims = 128;
inline constexpr double narrow_pair_ns = 2.5e-4;
inline constexpr double narrow_pair_dim_ns = 2e-6;
inline constexpr double wide_pair_dim_ns = 3.5e-6;
/// Ranking a query's proposals by their exact distances.
inline constexpr double ranking_full_queries = 2e3;
inline constexpr double query_ns = 0.8;
inline constexpr double neighbor_term_ns = 1e-3;
/// Keeping a query's list, which has other terms beyond `max_short_k`.
inline constexpr double list_ns = 2;
inline constexpr int max_short_k = 100;
inline constexpr double short_neighbor_ns = 0.08;
inline constexpr double short_squared_k_ns = 4e-4;
inline constexpr double long_neighbor_ns = 0.2;
inline constexpr double long_squared_k_ns = 7e-5;
/// Taking a cloud out of its batch adds launches, which one with fewer terms never repays.
inline constexpr double alone_ns = 6e4;
inline constexpr double min_alone_terms = 1e7;
}  // namespace gpu_filter_cost

namespace gpu_bitmask_cost {
inline constexpr double call_ns = 5e4;
inline constexpr double full_queries = 3e4;
/// With fewer references or queries than these, it is never the fastest.
inline constexpr int64_t min_references = 128;
inline constexpr int64_t min_queries = 4096;
inline constexpr double query_ns = 0.08;
inline constexpr double query_dim_ns = 1.5e-3;
/// Scoring a pair, in one pass.
inline constexpr double pair_ns = 8e-5;
inline constexpr double pair_dim_ns = 5e-6;
/// Ranking the candidates of a warp's busiest lane. A candidate costs at least `candidate_ns`.
inline constexpr double candidates_per_neighbor = 1.6;
inline constexpr double extra_candidates = 2;
inline constexpr double candidate_ns = 0.011;
inline constexpr double term_ns = 7e-4;
}  // namespace gpu_bitmask_cost

/// Insertion with a thread for each query, and its list in registers.
namespace gpu_insertion_cost {
inline constexpr double call_ns = 1e4;
inline constexpr double full_queries = 4e4;
/// A query of more words than this is copied to shared memory again for each tile of references.
inline constexpr int max_narrow_words = 32;
inline constexpr double narrow_term_ns = 8.5e-5;
inline constexpr double wide_term_ns = 1.05e-4;
/// The overhead of a pair, in terms.
inline constexpr double pair_terms = 2;
/// An entry passes every slot of the list, and its overhead counts as `entry_slots` more.
inline constexpr double slot_ns = 2.8e-4;
inline constexpr int entry_slots = 4;
}  // namespace gpu_insertion_cost

/// The search by warps, with a bitonic list or with insertion into a long list.
namespace gpu_warp_scan_cost {
inline constexpr double call_ns = 1.2e4;
inline constexpr double transpose_word_ns = 5e-3;
inline constexpr double full_queries = 1e4;
/// The references are padded to a multiple of this.
inline constexpr double tile_references = 256;
inline constexpr double term_ns = 8e-5;
/// The overhead of a pair, in terms.
inline constexpr double pair_terms = 4;
/// One warp merges the lists of a query's slices, and takes this long for each of their slots.
inline constexpr double merged_slot_ns = 15;
inline constexpr double bitonic_query_ns = 0.5;
inline constexpr double bitonic_entry_ns = 0.013;
inline constexpr double long_list_query_ns = 3;
inline constexpr double long_list_entry_ns = 0.028;
/// Each tile that has an entry passes over a list that is longer than a tile.
inline constexpr double long_list_slot_ns = 8e-3;
}  // namespace gpu_warp_scan_cost

namespace cpu_spatial_cost {
inline constexpr double call_ns = 2e4;
inline constexpr double build_reference_ns = 130;
inline constexpr double query_ns = 300;
inline constexpr double neighbor_ns = 35;
}  // namespace cpu_spatial_cost

/// The sorted list of the direct search and of the filter. An entry passes every slot.
namespace cpu_list_cost {
inline constexpr double entry_ns = 3;
inline constexpr double slot_ns = 0.1;
}  // namespace cpu_list_cost

namespace cpu_filter_cost {
inline constexpr double call_dim_ns = 300;
inline constexpr double build_reference_ns = 6;
inline constexpr double build_reference_dim_ns = 0.9;
/// Scoring a pair, whose overhead counts as `pair_dims` more dimensions.
inline constexpr double pair_dim_ns = 0.013;
inline constexpr double pair_dims = 4;
/// The exact distance of an entry.
inline constexpr double entry_ns = 25;
inline constexpr double entry_dim_ns = 0.5;
}  // namespace cpu_filter_cost

namespace cpu_direct_cost {
inline constexpr double layout_word_ns = 1;
/// The distance of a pair, whose overhead counts as `pair_words` more words.
inline constexpr double pair_word_ns = 0.025;
inline constexpr double pair_words = 2;
}  // namespace cpu_direct_cost

}  // namespace plait::detail::neighbors
