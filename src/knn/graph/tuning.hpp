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

/// A query with too many proposals for that filter measures all references, with a warp for each
/// slice of them.
inline constexpr int64_t references_per_slice = 8192;
inline constexpr int64_t max_slices = 64;

/// A smaller graph is allocated without first asking whether it fits.
inline constexpr int64_t min_entries_to_check = int64_t{1} << 26;
/// The count goes on until the graph is this many times too large, so that the error can usually
/// give its whole size.
inline constexpr int64_t overcount_factor = 2;
/// A GPU stops counting at this many entries, which take over a terabyte.
inline constexpr int64_t max_counted_entries = int64_t{1} << 37;

}  // namespace plait::detail::neighbors
