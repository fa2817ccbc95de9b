// Segmented reduction in a fixed order, for *.portable.cpp and *.cu files.
//
// One thread reduces one channel of one segment. So that a huge segment is not one long serial
// chain, each aligned chunk of places that lies wholly inside a segment is reduced beforehand. With
// several levels, so is each chunk of those chunks, and so on. The order of the terms follows from
// the segments and these sizes alone, so it is the same on every device and at any thread count.
#pragma once

#include <utility>

#include "primitives/loops.hpp"

namespace plait::detail::PLAIT_BACKEND {

/// What a kernel calls to reduce a segment. `Terms` has a type Total, load(place, channel), which
/// gives a Total, and a static combine(a, b).
template <class Terms, int Chunk, int Levels = 1>
struct SegmentReducer {
  using Total = typename Terms::Total;

  Terms terms;
  int64_t channels;
  /// For each level from 1 on, [places / span(level), channels].
  Total* chunk_totals[Levels];

  /// The places in a chunk of a level. Level 0 is that of the places themselves.
  PLAIT_INLINE static constexpr int64_t span(int level) {
    int64_t places = 1;
    for (int below = 0; below < level; ++below) places *= Chunk;
    return places;
  }

  /// The total of one channel over the places [begin, end), which are not empty.
  PLAIT_INLINE Total operator()(int64_t begin, int64_t end, int64_t channel) const {
    return add<0>(terms.load(begin, channel), begin + 1, end, channel);
  }

  /// Returns an item of a level: a term, or the total of a chunk.
  template <int Level>
  PLAIT_INLINE Total load(int64_t item, int64_t channel) const {
    if constexpr (Level == 0) {
      return terms.load(item, channel);
    } else {
      return chunk_totals[Level - 1][item * channels + channel];
    }
  }

  /// Adds a level's items [begin, end) to `total`, one at a time.
  template <int Level>
  PLAIT_INLINE Total add_each(Total total, int64_t begin, int64_t end, int64_t channel) const {
    PLAIT_UNROLL_BY_8
    for (int64_t item = begin; item < end; ++item) {
      total = Terms::combine(total, load<Level>(item, channel));
    }
    return total;
  }

  /// Does the same, but takes whole chunks from the next level.
  template <int Level>
  PLAIT_INLINE Total add(Total total, int64_t begin, int64_t end, int64_t channel) const {
    if constexpr (Level < Levels) {
      const int64_t first_chunk = (begin + Chunk - 1) / Chunk;
      if (const int64_t end_chunk = end / Chunk; first_chunk < end_chunk) {
        total = add_each<Level>(total, begin, first_chunk * Chunk, channel);
        total = add<Level + 1>(total, first_chunk, end_chunk, channel);
        begin = end_chunk * Chunk;
      }
    }
    return add_each<Level>(total, begin, end, channel);
  }
};

/// A SegmentReducer together with the memory of its chunk totals.
template <class Terms, int Chunk, int Levels>
struct SegmentedReduction {
  Scratch<typename Terms::Total> memory;
  SegmentReducer<Terms, Chunk, Levels> reducer;
};

/// The loop body that reduces one channel of one chunk of a level's items beforehand.
template <class Reducer, class InOneSegment, int Chunk, int Level>
struct ReduceChunk {
  Reducer reducer;
  InOneSegment in_one_segment;

  PLAIT_INLINE void operator()(int64_t i) const {
    const int64_t begin = i / reducer.channels * Chunk;
    const int64_t channel = i % reducer.channels;
    if (!in_one_segment(begin * Reducer::span(Level), (begin + Chunk) * Reducer::span(Level) - 1))
      return;
    reducer.chunk_totals[Level][i] = reducer.template add_each<Level>(
        reducer.template load<Level>(begin, channel), begin + 1, begin + Chunk, channel);
  }
};

/// Reduces the chunks of `places` places. `in_one_segment(first, last)` says whether those two
/// places belong to the same segment.
template <int Chunk, int Levels = 1, class Terms, class InOneSegment>
SegmentedReduction<Terms, Chunk, Levels> segmented_reduce(const Operation& op, int64_t places,
                                                          int64_t channels, const Terms& terms,
                                                          const InOneSegment& in_one_segment) {
  using Reducer = SegmentReducer<Terms, Chunk, Levels>;
  int64_t starts[Levels + 1] = {};
  for (int level = 0; level < Levels; ++level)
    starts[level + 1] = starts[level] + places / Reducer::span(level + 1) * channels;
  auto memory = op.scratch<typename Terms::Total>(starts[Levels]);
  Reducer reducer{terms, channels, {}};
  for (int level = 0; level < Levels; ++level)
    reducer.chunk_totals[level] = memory.data() + starts[level];
  [&]<int... Level>(std::integer_sequence<int, Level...>) {
    (for_each(op, starts[Level + 1] - starts[Level],
              ReduceChunk<Reducer, InOneSegment, Chunk, Level>{reducer, in_one_segment}),
     ...);
  }(std::make_integer_sequence<int, Levels>());
  return {std::move(memory), reducer};
}

}  // namespace plait::detail::PLAIT_BACKEND
