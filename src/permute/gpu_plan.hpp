// The GPU's kernels as plain values, made and tested on the host.
#pragma once

#include <optional>
#include <variant>

#include "permute/tile.hpp"

// These loops run a few times each, so the preamble of an unrolled one would cost more than it
// saves.
#ifdef __CUDA_ARCH__
#define PLAIT_ROLLED _Pragma("unroll 1")
#else
#define PLAIT_ROLLED
#endif

namespace plait::detail::permutation {

PLAIT_INLINE uint32_t high_product(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return static_cast<uint32_t>(uint64_t{a} * b >> 32);
#endif
}

/// Division of numbers below 2^31 by a multiplication, after Granlund and Montgomery.
struct Divisor {
  uint32_t value = 1;
  uint32_t multiplier = 1;
  int shift = 0;

  Divisor() = default;
  explicit Divisor(int64_t divisor) : value(divisor), shift(bit_length(divisor - 1)) {
    multiplier = (((uint64_t{1} << shift) - value) << 32) / value + 1;
  }
  PLAIT_INLINE uint32_t divide(uint32_t n) const {
    return (high_product(n, multiplier) + n) >> shift;
  }
};

/// A byte offset in global memory, above one of 16 bits in shared memory. These add as integers.
using Place = int64_t;
PLAIT_INLINE int64_t global_part(Place place) { return place >> 16; }
PLAIT_INLINE int shared_part(Place place) { return static_cast<int>(place & 0xFFFF); }

/// A list of places that is described by a few axes.
struct Places {
  /// A tile has at most 2^15 elements.
  static constexpr int max_digits = 15;

  int count = 1;
  int digits = 0;
  Place stride = 0;
  /// For each later axis, 2^32 over the count of the earlier ones, and the jump when it advances.
  uint32_t reciprocals[max_digits] = {};
  Place jumps[max_digits] = {};

  PLAIT_INLINE Place operator[](uint32_t index) const {
    Place place = index * stride;
    PLAIT_ROLLED
    for (int d = 0; d < digits; ++d) place += high_product(index, reciprocals[d]) * jumps[d];
    return place;
  }
};

/// How a thread writes.
enum class Store : uint8_t {
  /// One element, at any stride.
  element,
  /// 16 bytes, in rows that are aligned to that.
  vector,
  /// Four elements, of up to 4 bytes each, at an aligned address, in rows that begin anywhere.
  shifted,
};

PLAIT_INLINE constexpr int width_of(Store store, int size) {
  if (store == Store::element) return 1;
  return store == Store::vector ? 16 / size : 4;
}

/// A block copies a tile's input rows to shared memory, and gathers its output rows from there.
struct TiledPlan {
  static constexpr int most_threads = 256;
  static constexpr int most_shared_bytes = 48 << 10;
  static constexpr int max_grid_axes = 31;

  struct GridAxis {
    Divisor tiles;
    uint32_t tile_extent;
    int64_t last_start;
    int64_t from;
    int64_t to;
  };

  Store store = Store::element;
  int threads = most_threads;
  int shared_bytes = 0;
  int resident_blocks = 0;
  uint32_t tiles = 1;

  /// Bytes between the elements of a row. Input without gaps is read in chunks of 16 bytes.
  int64_t from_step = 0;
  int64_t to_step = 0;
  bool chunked = false;
  int read_bytes = 0;
  /// The chunks or elements in an input row.
  Divisor loads;
  /// The stores in an output row, and how many threads share them.
  int stores = 0;
  Divisor row_threads;
  int rows_at_once = 0;

  /// Where the tables lie in shared memory, after the tile.
  int origin_at = 0;
  int reads_at = 0;
  int writes_at = 0;
  int columns_at = 0;

  Places reads;
  Places writes;
  Places columns;
  int grid_rank = 0;
  GridAxis grid[max_grid_axes] = {};
};

/// A thread finds each element's two addresses by division, and there is no shared memory.
struct DirectPlan {
  static constexpr int threads = 256;
  static constexpr int per_thread = 2;

  struct Digit {
    Divisor divisor;
    int64_t extent;
    int64_t from;
    int64_t to;
  };

  int64_t count = 1;
  int rank = 0;
  Digit digits[max_axes] = {};
};

using GpuPlan = std::variant<DirectPlan, TiledPlan>;

struct TiledOptions {
  Store store;
  TileOrder order;
  int threads;
  /// The least length that an output run is cut to, to make rows.
  int row_length;
  /// The most blocks that should share a multiprocessor, or 0 for as many as fit.
  int resident_blocks = 0;
};

TileCosts gpu_tile_costs(const Layout& layout);
TiledOptions tiled_options(const Layout& layout, const Tile& tile);
/// Nothing if the tile does not fit, or the layout does not allow that kind of store.
std::optional<TiledPlan> tiled_plan(const Layout& layout, const Tile& tile,
                                    const TiledOptions& options);
DirectPlan direct_plan(const Layout& layout);
GpuPlan choose_gpu_plan(const Layout& layout);

}  // namespace plait::detail::permutation
