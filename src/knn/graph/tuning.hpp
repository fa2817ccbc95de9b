// The constants that tune radius_graph. They affect speed and scratch memory, never a result.
#pragma once

#include <cstdint>

namespace plait::detail::neighbors {

/// The k of the first round, and its growth from round to round.
inline constexpr int64_t first_round_k = 32;
inline constexpr int64_t round_growth = 4;
/// The most entries of one round's search, unless a single row is longer.
inline constexpr int64_t round_entries = int64_t{1} << 22;
/// The count keeps up to this many entries for the fill. Others are searched again.
inline constexpr int64_t max_kept_entries = int64_t{1} << 25;

/// The CPU scans all references if one pair in this many is in the graph, judging by a sample.
/// Sorting the rows then costs about as much as the distances.
inline constexpr int64_t dense_pairs_per_neighbor = 64;
inline constexpr int64_t dense_sample_pairs = 2048;
/// Building the spatial index costs about as much as scanning all references for this many queries.
inline constexpr int64_t min_queries_to_build_tree = 256;

/// With fewer references, a GPU measures them all sooner than it starts the filter.
inline constexpr int64_t min_references_to_filter = 512;
/// In a batch, a cloud gets the filter if a scan would take this many terms, each a column of a
/// pair. A scan with fewer than `full_scan_warps` queries leaves part of the GPU idle.
inline constexpr double min_terms_to_filter_alone = 4e8;
inline constexpr int64_t full_scan_warps = 4096;

/// A warp takes a slice of the references where the queries are few, and for a query that has many
/// proposals from the filter. Beside many other queries, that has at most `crowded_slices`.
inline constexpr int64_t references_per_slice = 2048;
inline constexpr int64_t max_slices = 1024;
inline constexpr int64_t crowded_slices = 128;
inline constexpr int64_t max_unshared_proposals = 512;

/// A query whose proposals overflow their room measures all references. If that would be one query
/// in `queries_per_overflow`, among at least `min_references_to_retry`, they are proposed again
/// with this much room.
inline constexpr int64_t roomy_capacity = int64_t{1} << 18;
inline constexpr int64_t queries_per_overflow = 128;
inline constexpr int64_t min_references_to_retry = 32768;

/// A GPU sorts a longer row than this by radix, with others of up to `long_row_batch` entries.
inline constexpr uint32_t long_row = 4096;
inline constexpr int64_t long_row_batch = int64_t{1} << 24;

/// A smaller graph is allocated without first asking whether it fits.
inline constexpr int64_t min_entries_to_check = int64_t{1} << 26;
/// The count goes on until the graph is this many times too large, so that the error can usually
/// give its whole size.
inline constexpr int64_t overcount_factor = 2;
/// A GPU stops counting at this many entries, which take over a terabyte.
inline constexpr int64_t max_counted_entries = int64_t{1} << 37;

}  // namespace plait::detail::neighbors
