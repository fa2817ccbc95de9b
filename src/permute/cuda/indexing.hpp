// The index arithmetic that the GPU's plans are written in.
#pragma once

#include <span>

#include "primitives/fast_divmod.hpp"

// These loops run a few times each, so the preamble of an unrolled one would cost more than it
// saves.
#ifdef __CUDA_ARCH__
#define PLAIT_ROLLED _Pragma("unroll 1")
#else
#define PLAIT_ROLLED
#endif

namespace plait::detail::permutation {

inline constexpr int chunk = 16;
inline constexpr int sector = 32;
inline constexpr int warp = 32;
inline constexpr int max_shared_bytes = 48 << 10;

PLAIT_INLINE int round_up(int value, int step) { return ceil_div(value, step) * step; }

/// A signed byte offset in global memory, above one of 16 bits in shared memory. These add as
/// integers.
using Place = uint64_t;
PLAIT_INLINE Place place_of(int64_t global, int shared) {
  return (static_cast<Place>(global) << 16) + shared;
}
PLAIT_INLINE int64_t global_part(Place place) { return static_cast<int64_t>(place) >> 16; }
PLAIT_INLINE int shared_part(Place place) { return static_cast<int>(place & 0xFFFF); }

/// A list of places that is described by a few axes.
struct Places {
  static constexpr int max_digits = 15;

  int count = 1;
  int digits = 0;
  Place stride = 0;
  /// For each later axis, the count of the earlier ones, and the jump when it advances.
  FastDivmod counts[max_digits] = {};
  Place jumps[max_digits] = {};

  /// Adds a slower axis.
  void append(int64_t extent, Place step) {
    if (count == 1) {
      stride = step;
    } else if (const Place jump = step - (*this)[count]; jump != 0) {
      counts[digits] = FastDivmod(count);
      jumps[digits++] = jump;
    }
    count *= static_cast<int>(extent);
  }

  PLAIT_INLINE Place operator[](uint32_t index) const {
    Place place = index * stride;
    PLAIT_ROLLED
    for (int d = 0; d < digits; ++d) place += counts[d].divide(index) * jumps[d];
    return place;
  }
};

/// The first element of a tile.
struct TileOrigin {
  int64_t from;
  int64_t to;
};

/// An axis along which there are several tiles. Strides count bytes.
struct GridAxis {
  static constexpr int most = 31;

  FastDivmod tiles;
  uint32_t step = 0;
  int64_t last_start = 0;
  int64_t from = 0;
  int64_t to = 0;

  /// Takes this axis's digit off a tile's number, adds it to the origin and returns its start.
  PLAIT_INLINE int64_t advance(uint32_t& tile, TileOrigin& origin) const {
    const uint32_t rest = tiles.divide(tile);
    const int64_t start = min<int64_t>(uint64_t{tile - rest * tiles.value} * step, last_start);
    origin = {origin.from + start * from, origin.to + start * to};
    tile = rest;
    return start;
  }
};

/// The bytes from the input's lowest element to the end of its highest. No load may leave them.
struct Bounds {
  /// Counted from the first element.
  int64_t lowest = 0;
  int64_t bytes = 0;

  PLAIT_INLINE bool hold(int64_t offset, int64_t length) const {
    return offset >= lowest && offset <= lowest + bytes - length;
  }
};

/// The most distinct words that one bank must serve. Lanes that repeat another's word are free.
int bank_conflicts(std::span<const int, warp> addresses);

}  // namespace plait::detail::permutation
