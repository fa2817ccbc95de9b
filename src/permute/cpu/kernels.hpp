// The CPU's tiled transpose: the two steps that move one tile, built for each instruction set.
//
// `load_tile` rearranges the tile into a buffer that has the output's order. `store_tile` writes
// the buffer's rows out, and meanwhile prefetches the next tile's input, so that memory is busy
// both ways. With a beta, `accumulate_tile` takes its place. There is then twice as much to read,
// so the load prefetches the next input, and the accumulation the next output.
#pragma once

#include "permute/problem.hpp"

namespace plait::detail::permutation {

inline constexpr int cache_line = 64;

/// The unit in which `load_tile` rearranges a tile. Moving one such unit is called a move.
enum class LoadKind : uint8_t {
  /// A copy of `length` elements that are adjacent in both the input and the output.
  runs,
  /// A transpose of `length` input rows of `width` elements, in square blocks of vector registers.
  transpose,
  /// `width` input rows of `length` elements become one row. There are 2 to 4 of them, or too few
  /// for one element of each to fill 16 bytes.
  interleave,
  /// The reverse: one input row becomes `width` rows of `length` elements.
  deinterleave,
  /// A gather of `length` elements from anywhere.
  gather,
};

/// A table of byte offsets.
struct Offsets {
  const int64_t* values;
  int64_t count;
};

/// How to load one tile. `size` is the bytes in an element, and LoadKind explains `length` and
/// `width`.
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

/// A cursor over the cache lines of a tile's input or output.
struct Prefetcher {
  const char* tile = nullptr;
  const int64_t* row = nullptr;
  const int64_t* end = nullptr;
  int64_t row_bytes = 0;
  const char* line = nullptr;
  const char* row_end = nullptr;
};

PLAIT_INLINE int64_t within_line(const char* address) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) % cache_line);
}

/// Prefetches the next line, if there is one. `Locality` is that of __builtin_prefetch: 2 aims at
/// the second-level cache. On Zen 5, accumulation is a fifth faster with 3, the first level.
template <int Locality>
PLAIT_INLINE void prefetch_next(Prefetcher& ahead) {
  if (ahead.line >= ahead.row_end) {
    if (ahead.row == ahead.end) return;
    const char* first = ahead.tile + *ahead.row++;
    ahead.line = first - within_line(first);
    ahead.row_end = first + ahead.row_bytes;
  }
  __builtin_prefetch(ahead.line, 0, Locality);
  ahead.line += cache_line;
}

/// Rearranges the tile that begins at `from` into `buffer`, in the output's order. Given a
/// prefetcher, runs and large transposes prefetch about as many lines as they load.
template <class Isa>
void load_tile(const LoadPlan& plan, const char* from, char* buffer, Prefetcher* ahead = nullptr);

/// Copies `rows.count` rows of `bytes`, which lie `pitch` apart in the buffer.
/// With `streaming`, whole lines bypass the cache, and `finish_streaming` must follow.
template <class Isa>
void store_tile(const char* buffer, int64_t pitch, char* to, Offsets rows, int64_t bytes,
                bool streaming, Prefetcher& prefetcher);

/// Adds `rows.count` rows of `length` values, which lie `pitch` bytes apart, to the output, with
/// the transform's factors. The values are those that `evaluate_elements` gives.
template <class Isa>
void accumulate_tile(const Transform& transform, const char* values, int64_t pitch, char* to,
                     Offsets rows, int64_t length, Prefetcher& input, Prefetcher& output);

/// Converts `count` elements of Float16 or BFloat16 to floats.
template <class Isa, class Half>
void widen_halves(const Half* from, float* to, int count);

/// Multiplies `count` floats by a factor, and rounds them to Float16 or BFloat16.
template <class Isa, class Half>
void narrow_to_halves(float factor, const float* from, Half* to, int count);

/// Orders this thread's streaming stores before its later stores.
template <class Isa>
void finish_streaming();

}  // namespace plait::detail::permutation
