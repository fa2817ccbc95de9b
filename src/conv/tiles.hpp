// A kernel map arranged for an output-stationary implicit GEMM.
//
// A tap is one offset of the kernel, and a hit is an entry of the map that names an input row. The
// output rows are sorted by the taps under which they have hits, and cut into tiles. A tile lists
// only the taps that some row of it has, so the product skips the others.
#pragma once

#include <span>

#include "core/operation.hpp"
#include "primitives/ell_map.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::conv {

inline constexpr int tile_rows = 128;
/// The rows of a pair of tiles. Tiles 2i and 2i + 1 are neighbours in the order by taps, so they
/// can share weights.
inline constexpr int pair_rows = 2 * tile_rows;
/// A tile is cut into slices of this many rows, the height of one MMA instruction.
inline constexpr int slice_rows = 16;
inline constexpr int word_bits = 32;
/// The most sources or targets.
inline constexpr int64_t max_rows = INT32_MAX - tile_rows;

/// The input rows that one tile gathers under one tap.
struct alignas(16) GatherIndices {
  /// The input of each of the tile's rows, or -1.
  int32_t inputs[tile_rows];
  int32_t tap;
  /// Bit s is set if slice s has an input.
  uint32_t slices;
};

/// A contiguous kernel map, [taps, rows]. Its entries from 0 to `inputs` - 1 are hits.
struct MapView {
  Integers entries;
  int taps;
  int64_t rows;
  int64_t inputs;
  /// On a GPU, the map may be in ELL form in place of `entries`. Its masks are those of the tiles.
  EllMap::Chunk* chunks = nullptr;
};

/// The tiles of a kernel map. A row's place is its position in the sorted order.
struct TilesView {
  int taps;
  int64_t rows;
  /// [words, rows]: a bit for each tap that a row has.
  uint32_t* masks;
  /// [tiles * tile_rows]: the row at each place, or -1 past the last.
  int32_t* order;
  /// [rows]: the inverse of `order`, or null. Only a list of the hits needs it, and not
  /// that of a map in ELL form.
  int32_t* places;
  /// [tiles]: how many taps each tile has.
  int32_t* counts;
  /// [tiles, taps]: which of a tile's gather indices belong to a tap, or -1.
  int32_t* slots;
  /// [tiles, taps]: each tile's gather indices, by rising tap. Only its first `counts` are written.
  GatherIndices* gather_indices;

  PLAIT_INLINE int64_t tiles() const { return ceil_div<int64_t>(rows, tile_rows); }
  PLAIT_INLINE int64_t pairs() const { return ceil_div<int64_t>(rows, pair_rows); }
  PLAIT_INLINE int words() const { return ceil_div(taps, word_bits); }
  PLAIT_INLINE GatherIndices* gather_indices_of(int64_t tile) const {
    return gather_indices + tile * taps;
  }

  /// Calls visit(tap) for each tap that a row has, in order.
  template <class Visit>
  PLAIT_INLINE void for_each_tap(int64_t row, const Visit& visit) const {
    for (int word = 0; word < words(); ++word) {
      for (uint32_t left = masks[word * rows + row]; left != 0; left &= left - 1) {
        visit(word * word_bits + lowest_bit(left));
      }
    }
  }

  /// Returns the input of the row at `place`, under a tap that the row has.
  PLAIT_INLINE int32_t input_at(int32_t place, int tap) const {
    const int64_t tile = place / tile_rows;
    return gather_indices_of(tile)[slots[tile * taps + tap]].inputs[place % tile_rows];
  }
};

struct Tiles {
  Array memory;
  TilesView view{};
};

/// Makes room for the tiles of a map.
Tiles allocate_tiles(const Operation& op, int taps, int64_t rows, bool with_places = true);

/// A map, and the room for its tiles.
struct TileJob {
  MapView map;
  TilesView tiles;

  PLAIT_INLINE EllMap ell() const { return {map.rows, tiles.masks, map.chunks}; }
};

/// Arranges maps in tiles. They share their launches and their sorts, so many small maps take
/// little longer than one. It waits only to validate, which refuses an entry that is neither a hit
/// nor -1.
PLAIT_PER_DEVICE(void fill_tiles(const Operation& op, std::span<const TileJob> jobs, bool validate))

/// The order of a map's rows: sorted by their taps, and then dealt to the pairs of tiles in runs of
/// pair_rows. Several maps are sorted together, so `sorted` counts from `first_row`.
struct RowOrder {
  /// The rows in order, or null for 0, 1, 2, ...
  const int32_t* sorted;
  /// The run that each pair of tiles takes, or null for 0, 1, 2, ...
  const int32_t* schedule;
  int32_t first_row;

  PLAIT_INLINE int32_t row_at(int64_t tile, int i, int64_t rows) const {
    const int64_t pair = schedule != nullptr ? schedule[tile / 2] : tile / 2;
    const int64_t place = pair * pair_rows + tile % 2 * tile_rows + i;
    if (place >= rows) return -1;
    return sorted != nullptr ? sorted[place] - first_row : static_cast<int32_t>(place);
  }
};

/// The pairs of one map, their keys, and the room for their order.
struct PairSort {
  const int32_t* keys;
  int64_t count;
  int32_t* schedule;
};
inline constexpr int schedule_keys = 1024;

/// Sorts pairs by keys below schedule_keys. No result depends on the order of equal ones.
PLAIT_PER_DEVICE(void sort_pairs(const Operation& op, std::span<const PairSort> sorts))

struct OrderedJob : TileJob {
  RowOrder order;
};

/// Writes everything in the tiles but `masks`, as the last step of fill_tiles.
PLAIT_PER_DEVICE(void fill_gather_indices(const Operation& op, std::span<const OrderedJob> jobs))

}  // namespace plait::detail::conv
