// The constants that divide the work of sparse algebra.
//
// Those of sums also fix the order of their terms, so changing one may change a result's last bits.
#pragma once

#include <cstdint>

namespace plait::detail::sparse_ops::algebra_tuning {

/// The entries, or steps of a merge, in one CPU task.
inline constexpr std::int64_t task_entries = 16384;
/// The steps of a merge that one GPU thread takes after its search. This is not measured.
inline constexpr std::int64_t thread_merge_steps = 8;
/// The places that one GPU thread takes after its search for their segment.
inline constexpr std::int64_t thread_segment_places = 4;
/// The terms that one GPU thread adds at each level of the sum of all values.
inline constexpr std::int64_t thread_sum_terms = 32;
/// The entries that the CPU looks up before it takes two matrices to have one pattern.
inline constexpr std::int64_t mirror_samples = 64;
/// How many entries ahead it then prefetches the second matrix.
inline constexpr std::int64_t mirror_prefetch_entries = 256;

/// The longest row that is searched by counting the columns before the one wanted.
inline constexpr int max_scanned = 32;
/// The longest row that the CPU sorts by counting, for each entry, those that come before it.
inline constexpr int max_ranked = 48;
/// The most columns for each entry at which the CPU picks columns through a table of them all.
inline constexpr std::int64_t max_table_per_entry = 8;

/// The most copies of its result that a CPU sum scatters into, and the fewest terms that each copy
/// must get for each of its elements.
inline constexpr std::int64_t max_sum_copies = 16;
inline constexpr std::int64_t min_terms_per_total = 6;

}  // namespace plait::detail::sparse_ops::algebra_tuning
