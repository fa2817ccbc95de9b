// Segmented reduction in a fixed order, for *.portable.cpp and *.cu files.
//
// One thread reduces one channel of one segment. So that a huge segment is not one long serial
// chain, each aligned chunk of places that lies wholly inside a segment is reduced beforehand. The
// order of the terms follows from the segments and the chunk size alone, so it is the same on every
// device and at any thread count.
#pragma once

#include "primitives/loops.hpp"

namespace plait::detail::PLAIT_BACKEND {

/// What a kernel calls to reduce a segment. `Terms` has a type Total, load(place, channel), which
/// gives a Total, and a static combine(a, b).
template <class Terms, int Chunk>
struct SegmentReducer {
  using Total = typename Terms::Total;

  Terms terms;
  int64_t channels;
  /// [places / Chunk, channels]
  Total* chunk_totals;

  /// The total of one channel over the places [begin, end), which are not empty.
  PLAIT_INLINE Total operator()(int64_t begin, int64_t end, int64_t channel) const {
    const int64_t first_chunk = begin / Chunk + 1;
    const int64_t end_chunk = end / Chunk;
    if (first_chunk >= end_chunk) return serially(begin, end, channel);
    Total total = serially(begin, first_chunk * Chunk, channel);
    PLAIT_UNROLL_BY_8
    for (int64_t chunk = first_chunk; chunk < end_chunk; ++chunk) {
      total = Terms::combine(total, chunk_totals[chunk * channels + channel]);
    }
    return add(total, end_chunk * Chunk, end, channel);
  }

  PLAIT_INLINE Total serially(int64_t begin, int64_t end, int64_t channel) const {
    return add(terms.load(begin, channel), begin + 1, end, channel);
  }

  PLAIT_INLINE Total add(Total total, int64_t begin, int64_t end, int64_t channel) const {
    PLAIT_UNROLL_BY_8
    for (int64_t place = begin; place < end; ++place) {
      total = Terms::combine(total, terms.load(place, channel));
    }
    return total;
  }
};

/// A SegmentReducer together with the memory of its chunk totals.
template <class Terms, int Chunk>
struct SegmentedReduction {
  Scratch<typename Terms::Total> memory;
  SegmentReducer<Terms, Chunk> reducer;
};

/// The loop body that reduces one channel of one chunk beforehand.
template <class Reducer, class InOneSegment, int Chunk>
struct ReduceChunk {
  Reducer reducer;
  InOneSegment in_one_segment;

  PLAIT_INLINE void operator()(int64_t i) const {
    const int64_t begin = i / reducer.channels * Chunk;
    if (!in_one_segment(begin, begin + Chunk - 1)) return;
    reducer.chunk_totals[i] = reducer.serially(begin, begin + Chunk, i % reducer.channels);
  }
};

/// Reduces the chunks of `places` places. `in_one_segment(first, last)` says whether those two
/// places belong to the same segment.
template <int Chunk, class Terms, class InOneSegment>
SegmentedReduction<Terms, Chunk> segmented_reduce(const Operation& op, int64_t places,
                                                  int64_t channels, const Terms& terms,
                                                  const InOneSegment& in_one_segment) {
  using Reducer = SegmentReducer<Terms, Chunk>;
  const int64_t totals = places / Chunk * channels;
  auto memory = op.scratch<typename Terms::Total>(totals);
  const Reducer reducer{terms, channels, memory.data()};
  for_each(op, totals, ReduceChunk<Reducer, InOneSegment, Chunk>{reducer, in_one_segment});
  return {std::move(memory), reducer};
}

}  // namespace plait::detail::PLAIT_BACKEND
