// The plan of the GPU's tiled transpose for rows that begin at any address.
//
// A store that fills part of a 32-byte sector costs as much as several whole ones. So tiles overlap
// by up to a sector along the output, and each writes only the sectors that it holds whole. To make
// runs long and their ends few, the axes that extend a run are cut as if they were one.
#pragma once

#include <optional>
#include <vector>

#include "permute/cuda/indexing.hpp"
#include "permute/problem.hpp"

namespace plait::detail::permutation {

/// Axes that follow each other without gaps on one side, and are cut as one.
struct Cut {
  /// The range of these axes in that side's order. A tile holds all the earlier axes whole.
  int first = 0;
  int end = 0;
  /// The elements of those earlier axes, and of these.
  int64_t inner = 1;
  int64_t total = 1;
  /// What a tile holds of the total, and how far apart tiles begin.
  int64_t extent = 1;
  int64_t step = 1;

  int64_t run() const { return inner * extent; }
  int64_t tiles() const { return ceil_div(total - extent, step) + 1; }
};

/// A tile, given by how it cuts the input's axes and the output's.
struct UnalignedTile {
  Cut read;
  Cut write;
  /// Whether both cuts are the same axis.
  bool joined = false;
  /// Whether neighbouring tiles overlap enough that each can skip the sectors that it holds only in
  /// part.
  bool trimmed = false;
  int64_t volume = 1;
  int64_t count = 1;
  /// The estimated time, where a copy takes 1.
  double cost = 0;
};

/// Returns the cheapest tile of at most `max_bytes`, if any suits. `all` receives every tile that
/// was considered.
std::optional<UnalignedTile> choose_unaligned_tile(const Layout& layout, int max_bytes,
                                                   std::vector<UnalignedTile>* all = nullptr);

/// The plan of the unaligned transpose. A block spreads a tile's input rows over shared memory,
/// which then holds its output runs.
struct UnalignedPlan {
  static constexpr int max_threads = 256;

  int threads = max_threads;
  int shared_bytes = 0;
  uint32_t tiles = 1;

  /// An input row is a segment of a run. The last segment overlaps the one before it.
  int read_rows = 0;
  int read_length = 0;
  FastDivmod segments;
  Place segment_step = 0;
  Place last_segment = 0;
  /// The threads that share an input row, each of which loads one word of it.
  FastDivmod row_threads;
  int rows_at_once = 0;
  Bounds bounds;
  /// Where no axis is in the runs of both sides, a thread loads a square of narrow elements from
  /// rows that are neighbours in the output, and stores it as words. The table lists those rows
  /// together, and repeats the last to fill a square.
  bool squares = false;
  /// The rows that give each element of an output run.
  FastDivmod rows_across;

  int write_rows = 0;
  int write_bytes = 0;
  /// The bytes between two runs in shared memory.
  int pitch = 0;
  /// The most chunks that a run's whole sectors have.
  FastDivmod chunks;
  bool trimmed = false;

  /// Where the tables lie in shared memory, after the tile.
  int reads_at = 0;
  int writes_at = 0;

  /// The places of the input rows and of the output runs. Both lists go on past the tile, to the
  /// end of the other side's cut. Each step along that cut passes `reads_per_step` rows and
  /// `shared_per_step` bytes of shared memory, or `writes_per_step` runs.
  Places reads;
  Places writes;
  int reads_per_step = 0;
  int shared_per_step = 0;
  int writes_per_step = 0;
  Places columns;

  /// The first two axes of the grid are the input's cut and the output's.
  int grid_rank = 0;
  GridAxis grid[GridAxis::max_count + 2] = {};
};

/// The settings of an unaligned plan, apart from its tile.
struct UnalignedOptions {
  int threads = UnalignedPlan::max_threads;
  /// The most words in an input row.
  int row_words = 64;
};

/// Plans an unaligned transpose. It gives nothing if the tile does not fit shared memory.
std::optional<UnalignedPlan> unaligned_plan(const Layout& layout, const UnalignedTile& tile,
                                            const UnalignedOptions& options);

constexpr bool has_unaligned_kernel(int from_size, int to_size) {
  return from_size == to_size && to_size <= 8;
}

/// The elements that a thread loads at once.
PLAIT_INLINE constexpr int word_length(int size) { return max(4 / size, 1); }

}  // namespace plait::detail::permutation
