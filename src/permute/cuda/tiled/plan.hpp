// The plan of the GPU's tiled transpose. It is a plain value, made and tested on the host.
#pragma once

#include <optional>

#include "permute/cuda/indexing.hpp"
#include "permute/tile.hpp"

namespace plait::detail::permutation {

/// What a thread writes with one store.
enum class Store : uint8_t {
  /// One element, at any stride.
  element,
  /// 16 bytes, in rows that are aligned to that.
  vector,
  /// Four elements, of up to 4 bytes each, at an aligned address, in rows that begin anywhere.
  shifted,
};

/// Returns the elements in one store, for elements of `size` bytes.
PLAIT_INLINE constexpr int width_of(Store store, int size) {
  if (store == Store::element) return 1;
  return store == Store::vector ? 16 / size : 4;
}

/// The plan of the tiled transpose. A block copies a tile's input rows to shared memory, and
/// gathers its output rows from there.
struct TiledPlan {
  static constexpr int max_threads = 256;

  Store store = Store::element;
  int threads = max_threads;
  int shared_bytes = 0;
  int resident_blocks = 0;
  uint32_t tiles = 1;

  /// Bytes between the elements of a row. Input without gaps is read in chunks of 16 bytes.
  int64_t from_step = 0;
  int64_t to_step = 0;
  bool chunked = false;
  int read_bytes = 0;
  Bounds bounds;
  /// The chunks or elements in an input row.
  FastDivmod loads;
  /// The stores in an output row, and how many threads share them.
  int stores = 0;
  FastDivmod row_threads;
  int rows_at_once = 0;

  /// Where the tables lie in shared memory, after the tile.
  int origin_at = 0;
  int reads_at = 0;
  int writes_at = 0;
  int columns_at = 0;

  /// Where the tile's input rows and output rows begin, and where the columns of an output row lie
  /// in shared memory.
  Places reads;
  Places writes;
  Places columns;
  int grid_rank = 0;
  GridAxis grid[GridAxis::max_count] = {};
};

/// Which elements of a tile also lie in the tile before it, along the two axes at most whose last
/// tile is moved back. A Place here holds an element's index within the tile along each of them:
/// the first as its shared part, and the second as its global part.
struct Overlaps {
  /// Each axis's place in the grid, or -1.
  int axes[2] = {-1, -1};
  /// The indices along each axis that its last tile shares.
  int lengths[2] = {};
  /// An element's indices are the sum of those of its output row and of its column.
  Places rows;
  Places columns;
};

/// The settings of a tiled plan, apart from its tile.
struct TiledOptions {
  Store store;
  TileOrder order;
  int threads;
  /// A long output run is cut into rows of at least this many elements.
  int row_length;
  /// The most blocks that should share a multiprocessor, or 0 for as many as fit.
  int resident_blocks = 0;
};

/// Plans a tiled transpose. It gives nothing if the tile does not fit shared memory, or if the
/// layout does not allow that kind of store. A disjoint layout may ask for its `overlaps`.
std::optional<TiledPlan> tiled_plan(const Layout& layout, const Tile& tile,
                                    const TiledOptions& options, Overlaps* overlaps = nullptr);

}  // namespace plait::detail::permutation
