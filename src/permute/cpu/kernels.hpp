// The two steps that move one tile, built for each instruction set.
//
// `fill` rearranges the tile into a buffer that has the output's order. `drain` writes the buffer's
// rows out, and meanwhile prefetches the next tile's input, so that memory is busy both ways.
#pragma once

#include "core/portable.hpp"

namespace plait::detail::permutation {

inline constexpr int cache_line = 64;

/// What is moved at once.
enum class LoadKind : uint8_t {
  /// `length` elements that are adjacent on both sides.
  runs,
  /// `length` input rows of `width` elements, in square blocks of vector registers.
  transpose,
  /// `width` input rows of `length` elements become one: 2 to 4, or too few to fill 16 bytes.
  interleave,
  /// One input row becomes as many rows of `length` elements.
  deinterleave,
  /// `length` elements from anywhere.
  gather,
};

/// Offsets count bytes.
struct Offsets {
  const int64_t* values;
  int64_t count;
};

struct LoadPlan {
  LoadKind kind;
  int size;
  int length;
  int width;
  /// The input rows or elements of one move, and its rows in the buffer.
  Offsets sources;
  Offsets targets;
  /// A move is repeated along one axis, from each of these starts.
  Offsets start_sources;
  Offsets start_targets;
  int repeats;
  int64_t repeat_source;
  int64_t repeat_target;
};

/// Walks the lines of a tile's input.
struct Prefetcher {
  const char* tile = nullptr;
  const int64_t* row = nullptr;
  const int64_t* end = nullptr;
  int64_t row_bytes = 0;
  const char* line = nullptr;
  const char* row_end = nullptr;
};

template <class Isa>
void load_tile(const LoadPlan& plan, const char* from, char* buffer);

/// Copies `rows.count` rows of `bytes`, which lie `pitch` apart in the buffer.
/// With `streaming`, whole lines bypass the cache, and `finish_streaming` must follow.
template <class Isa>
void store_tile(const char* buffer, int64_t pitch, char* to, Offsets rows, int64_t bytes,
                bool streaming, Prefetcher& prefetcher);

template <class Isa>
void finish_streaming();

}  // namespace plait::detail::permutation
