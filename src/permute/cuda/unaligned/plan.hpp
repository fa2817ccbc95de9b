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
  /// How many narrow input rows are neighbours in the output, and can be stored together.
  int height = 1;
  int64_t volume = 1;
  int64_t count = 1;
  /// The estimated time, where a copy takes 1.
  double cost = 0;
};

/// Returns the cheapest tile of at most `max_bytes`, if any suits. `all` receives every tile that
/// was considered.
std::optional<UnalignedTile> choose_unaligned_tile(const Layout& layout, int max_bytes,
                                                   std::vector<UnalignedTile>* all = nullptr);

/// The order of the tiles. Those that differ only along the two cuts form a plane, which is walked
/// in strips: first a few tiles along the input's cut, and then along the whole of the output's. So
/// tiles that share sectors, on either side, run at nearly the same time.
struct Strips {
  struct Position {
    uint32_t read;
    uint32_t write;
    uint32_t plane;
  };

  /// The tiles in a plane and in a full strip.
  FastDivmod plane_tiles;
  FastDivmod strip_tiles;
  /// The widths of a full strip, and of the one after those.
  FastDivmod width;
  FastDivmod last_width;
  uint32_t full_strips = 1;

  PLAIT_INLINE Position position_of(uint32_t tile) const {
    const uint32_t plane = plane_tiles.divide(tile);
    tile -= plane * plane_tiles.value;
    const uint32_t strip = strip_tiles.divide(tile);
    tile -= strip * strip_tiles.value;
    const FastDivmod& across = strip < full_strips ? width : last_width;
    const uint32_t write = across.divide(tile);
    return {strip * width.value + tile - write * across.value, write, plane};
  }
};

/// Where tiles begin along a Cut. Strides count bytes.
struct CutAxis {
  uint32_t tiles = 1;
  uint32_t step = 0;
  int64_t last_start = 0;
  int64_t from = 0;
  int64_t to = 0;

  PLAIT_INLINE int64_t start_of(uint32_t index) const {
    return min<int64_t>(uint64_t{index} * step, last_start);
  }
};

/// An axis of which a tile holds one element. Strides count bytes.
struct OuterAxis {
  FastDivmod extent;
  int64_t from = 0;
  int64_t to = 0;
};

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
  int read_bytes = 0;
  FastDivmod segments;
  /// A segment's extent along the axis that is segmented, the last one's start, and the stride.
  uint32_t segment_length = 0;
  uint32_t last_segment = 0;
  Place segment_stride = 0;
  /// The threads that share an input row, each of which moves one word of it.
  FastDivmod row_threads;
  int rows_at_once = 0;

  /// For narrow elements: the bytes of the ring in which a row is staged, the logarithm of its
  /// chunks, and the rings that the block fills at once.
  int ring_bytes = 0;
  int ring_shift = 0;
  int rings_at_once = 0;
  Bounds bounds;
  /// The offsets at which a row can begin without its chunks leaving those bounds.
  Bounds inner;
  /// How many rows, which are neighbours in the output, a thread transposes in registers: 1, 2 or
  /// 4. The table lists those rows together, and repeats the last to fill a group.
  uint32_t height = 1;
  /// The rows are numbered by their element along the output, and within that by `rows_across`.
  FastDivmod rows_across;
  uint32_t last_element = 0;
  /// Threads store their columns in different orders, to spread them over the banks. The order
  /// changes every 2^turn_shift words.
  int turn_shift = 0;

  int write_rows = 0;
  int write_bytes = 0;
  /// The bytes between two runs in shared memory.
  int pitch = 0;
  /// The most chunks that a run's whole sectors have.
  FastDivmod chunks;
  bool trimmed = false;

  /// Where the tables and the rings lie in shared memory, after the runs. A row's move has
  /// its place among the runs in the high 16 bits, and that among the rings in the low.
  int reads_at = 0;
  int writes_at = 0;
  int moves_at = 0;
  int columns_at = 0;
  int rings_at = 0;

  Strips strips;
  CutAxis read_cut;
  CutAxis write_cut;
  int outer_rank = 0;

  /// The places of the input rows and of the output runs. Both lists go on past the tile, to the
  /// end of the other side's cut. Each step along that cut passes `reads_per_step` rows and
  /// `shared_per_step` bytes of shared memory, or `writes_per_step` runs.
  int reads_per_step = 0;
  int shared_per_step = 0;
  int writes_per_step = 0;
  Places reads;
  Places writes;
  Places columns;
  OuterAxis outer[GridAxis::max_count] = {};
};

/// The settings of an unaligned plan, apart from its tile.
struct UnalignedOptions {
  /// A power of two, of at least 64.
  int threads;
  /// The most bytes in an input row.
  int row_bytes;
  /// The most tiles across a strip.
  int strip_width;
};

/// Plans an unaligned transpose. It gives nothing if the tile does not fit shared memory.
std::optional<UnalignedPlan> unaligned_plan(const Layout& layout, const UnalignedTile& tile,
                                            const UnalignedOptions& options);

constexpr bool has_unaligned_kernel(int from_size, int to_size) {
  return from_size == to_size && to_size <= 8;
}

/// Outputs of up to 4 bytes also have kernels that convert. Wider ones need them less.
constexpr bool has_unaligned_axpby(int from_size, int to_size) {
  return has_unaligned_kernel(from_size, to_size) || max(from_size, to_size) <= 4;
}

/// The bytes of the ring that stages an input row of narrow elements, wherever that begins.
inline int ring_bytes_for(int row_bytes, int size) {
  return 1 << bit_length(row_bytes + chunk - size - 1);
}

/// The elements that a thread moves at once.
PLAIT_INLINE constexpr int word_length(int size) { return max(4 / size, 1); }

}  // namespace plait::detail::permutation
