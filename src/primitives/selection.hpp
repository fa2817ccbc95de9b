// A set of indices, called places, as a bitmap that can also give the rank of each: the number of
// selected places before it. select.hpp makes one.
#pragma once

#include "core/operation.hpp"
#include "primitives/search.hpp"

namespace plait::detail {

/// The bitmap and its counts, which kernels take by value.
struct SelectionView {
  static constexpr int tile = 1024;
  static constexpr int max_kept = 192;

  struct alignas(8) Word {
    uint32_t bits;
    /// How many are selected before this word, in its tile.
    uint32_t before;
  };

  Word* words = nullptr;
  /// [tiles + 1]: how many are selected before each tile.
  int64_t* before = nullptr;
  /// The number of tiles. They cover one place more than were tested, so that the end has a rank.
  int64_t tiles = 0;
  /// [tiles, max_kept]: what the test returned for each tile's first selected places, or null.
  uint32_t* kept = nullptr;

  /// What the test gave for a selected place, or null if that was not kept.
  PLAIT_INLINE const uint32_t* kept_at(int64_t rank, int64_t i) const {
    const int64_t in_tile = rank - before[i >> 10];
    return kept != nullptr && in_tile < max_kept ? kept + (i >> 10) * max_kept + in_tile : nullptr;
  }

  PLAIT_INLINE bool has(int64_t i) const { return (words[i >> 5].bits >> (i & 31) & 1U) != 0; }

  /// The first selected place after i, or `end` if there is none before that.
  PLAIT_INLINE int64_t next_after(int64_t i, int64_t end) const {
    if (const uint32_t later = words[i >> 5].bits >> (i & 31) >> 1)
      return i + 1 + lowest_bit(later);
    const int64_t through = rank(i + 1);
    return partition_point(i + 1, end, [&](int64_t place) { return rank(place + 1) == through; });
  }

  /// How many are selected before place i.
  PLAIT_INLINE int64_t rank(int64_t i) const {
    const Word word = words[i >> 5];
    return before[i >> 10] + word.before + popcount(word.bits & ((1U << (i & 31)) - 1));
  }
};

/// A SelectionView together with its memory and the number of selected places.
struct Selection {
  Scratch<int64_t> memory;
  SelectionView view;
  int64_t count = 0;
};

}  // namespace plait::detail
