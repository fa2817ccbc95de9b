// The index arithmetic and the memory accesses that the GPU's kernels share. They run on the host
// too, where tests check them.
#pragma once

#include <span>

#include "permute/problem.hpp"
#include "primitives/fast_divmod.hpp"

// Keeps a loop from being unrolled. These loops run a few times each, so the preamble of an
// unrolled one would cost more than it saves.
#ifdef __CUDA_ARCH__
#define PLAIT_ROLLED _Pragma("unroll 1")
#else
#define PLAIT_ROLLED
#endif

namespace plait::detail::permutation {

/// The bytes of the widest load or store of one thread.
inline constexpr int chunk = 16;
/// The bytes of a sector, the smallest unit in which a GPU reads and writes its memory.
inline constexpr int sector = 32;
/// The bytes of a line of the L2 cache, which one prefetch brings there.
inline constexpr int l2_line = 128;
inline constexpr int warp = 32;
/// The shared memory that a block can have without asking for more.
inline constexpr int max_shared_bytes = 48 << 10;

PLAIT_INLINE int round_up(int value, int step) { return ceil_div(value, step) * step; }

/// Two byte offsets in one integer: a signed one in global memory in the high 48 bits, and one in
/// shared memory in the low 16. Adding two places adds both parts.
using Place = uint64_t;
PLAIT_INLINE Place place_of(int64_t global, int shared) {
  return (static_cast<Place>(global) << 16) + shared;
}
PLAIT_INLINE int64_t global_part(Place place) { return static_cast<int64_t>(place) >> 16; }
PLAIT_INLINE int shared_part(Place place) { return static_cast<int>(place & 0xFFFF); }

/// A list of places that is computed from a few strided axes, and not stored.
struct Places {
  static constexpr int max_subaxes = 15;

  int count = 1;
  int subaxes = 0;
  Place stride = 0;
  /// For each later axis, the count of the earlier ones, and the jump when it advances.
  FastDivmod counts[max_subaxes] = {};
  Place jumps[max_subaxes] = {};

  /// Adds a slower axis.
  void append(int64_t extent, Place step) {
    if (count == 1) {
      stride = step;
    } else if (const Place jump = step - (*this)[count]; jump != 0) {
      counts[subaxes] = FastDivmod(count);
      jumps[subaxes++] = jump;
    }
    count *= static_cast<int>(extent);
  }

  PLAIT_INLINE Place operator[](uint32_t index) const {
    Place place = index * stride;
    PLAIT_ROLLED
    for (int d = 0; d < subaxes; ++d) place += counts[d].divide(index) * jumps[d];
    return place;
  }

  /// The shared part of a place, which takes fewer instructions.
  PLAIT_INLINE uint16_t shared_at(uint32_t index) const {
    uint32_t place = index * static_cast<uint32_t>(stride);
    PLAIT_ROLLED
    for (int d = 0; d < subaxes; ++d) {
      place += counts[d].divide(index) * static_cast<uint32_t>(jumps[d]);
    }
    return static_cast<uint16_t>(place);
  }
};

/// The byte offsets of a tile's first element, in the input and in the output.
struct TileOrigin {
  int64_t from;
  int64_t to;
};

/// An axis along which there are several tiles. Strides count bytes.
struct GridAxis {
  static constexpr int max_count = 31;

  FastDivmod tiles;
  uint32_t step = 0;
  int64_t last_start = 0;
  int64_t from = 0;
  int64_t to = 0;

  /// Takes this axis's index off a tile's number, moves the origin by it, and returns the tile's
  /// start along the axis.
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

/// Returns the range of bytes that a layout's input spans.
Bounds input_bounds(const Layout& layout);

/// Returns the most distinct words that one bank of shared memory must serve for a warp. Lanes that
/// read the same word count once.
int bank_conflicts(std::span<const int, warp> addresses);

/// The adjacent elements that a thread stores with one instruction.
template <class T, int Width>
struct alignas(min<size_t>(sizeof(T) * Width, 16)) Group {
  T elements[Width];
};

template <class T>
PLAIT_INLINE T& at(char* address) {
  return *reinterpret_cast<T*>(address);
}

template <class T>
PLAIT_INLINE const T& at(const char* address) {
  return *reinterpret_cast<const T*>(address);
}

PLAIT_INLINE int misalignment(const char* address, int bytes) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(address) & (bytes - 1));
}

/// The start of the aligned chunk that holds an address.
PLAIT_INLINE const char* chunk_at(const char* address) {
  return reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(address) & -uintptr_t{chunk});
}

/// Tells the compiler what it cannot know of a pointer that was read from a table.
PLAIT_INLINE char* in_global_memory(char* address) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

/// The map that changes nothing. A map turns a Group of input elements into a Group of output
/// elements.
struct Unchanged {
  template <class Values>
  PLAIT_INLINE Values operator()(const Values& values) const {
    return values;
  }
};

}  // namespace plait::detail::permutation
