// The constants that decide the speed of pooling on a GPU. Those of the segments and of crowded
// sources also fix the order in which a sum takes its terms.
#pragma once

namespace plait::detail::pooling {

/// The threads in a block.
inline constexpr int block_threads = 256;

/// The loads that a thread starts before it waits for the first: of a window's hits, of a segment's
/// rows, of the wider totals of its tiles, and of a map's entries.
inline constexpr int hit_batch = 4;
inline constexpr int row_batch = 8;
inline constexpr int total_batch = 4;
inline constexpr int entry_batch = 9;

/// A tile of a segment reduction has at least 2^min_tile_bits places, and there are at most
/// 2^tile_count_bits tiles. On an H100 a global pool is as fast with half or twice as many, and 7%
/// slower with a quarter.
inline constexpr int min_tile_bits = 7;
inline constexpr int tile_count_bits = 10;
/// A segment is too large for its team if each stripe would have over 2^stripe_row_bits rows.
inline constexpr int stripe_row_bits = 8;

/// The most hits of a source that one thread adds up. A source with more is crowded.
inline constexpr int max_uncrowded_hits = 128;
/// The hits of a crowded source are cut into pieces of this many, and a block takes one at a time.
inline constexpr int piece_hits = 4096;
/// The blocks for each multiprocessor that add up the pieces.
inline constexpr int piece_blocks = 4;

}  // namespace plait::detail::pooling
