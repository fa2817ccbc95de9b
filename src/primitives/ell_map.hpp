// A kernel map in ELL form: each target lists only its hits. A convolution's plan takes targets in
// another order than theirs, and then reads one or two sectors of each, in place of one for each
// hit.
#pragma once

#include "core/portable.hpp"

namespace plait::detail {

/// A view of the lists. A hit is one word, which holds a source and a tap. A list is in no order.
struct EllMap {
  static constexpr int tap_bits = 5;
  static constexpr int max_taps = 1 << tap_bits;
  static constexpr int64_t max_sources = int64_t{1} << (32 - tap_bits);
  static constexpr int chunk_hits = 4;

  /// The hits that one access moves. A list's last chunk is filled up with repeats of a hit.
  struct alignas(16) Chunk {
    uint32_t hits[chunk_hits];
  };

  int64_t targets;
  /// [targets]: a bit for each tap that a target has.
  uint32_t* masks;
  /// [taps / 8, targets, 2]. Two chunks of a list share a sector.
  Chunk* chunks;

  static int64_t room(int taps, int64_t targets) {
    return int64_t{2} * ceil_div(taps, 2 * chunk_hits) * targets;
  }
  PLAIT_INLINE static uint32_t hit(int64_t source, int tap) {
    return static_cast<uint32_t>(source) << tap_bits | tap;
  }
  PLAIT_INLINE static int32_t source_of(uint32_t hit) {
    return static_cast<int32_t>(hit >> tap_bits);
  }
  PLAIT_INLINE static int tap_of(uint32_t hit) { return static_cast<int>(hit % max_taps); }

  PLAIT_INLINE Chunk& chunk(int64_t target, int number) const {
    return chunks[(number / 2 * targets + target) * 2 + number % 2];
  }

  /// Calls visit(tap, source) for each hit of a target that has this mask, perhaps more than once.
  template <class Visit>
  PLAIT_INLINE void for_each_hit(int64_t target, uint32_t mask, const Visit& visit) const {
    constexpr int batch = 4;  // loads in flight together
    const int count = ceil_div(popcount(mask), +chunk_hits);
    for (int first = 0; first < count; first += batch) {
      Chunk loaded[batch] = {};
      PLAIT_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (first + i < count) loaded[i] = chunk(target, first + i);
      }
      PLAIT_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (first + i >= count) break;
        PLAIT_UNROLL
        for (const uint32_t own : loaded[i].hits) visit(tap_of(own), source_of(own));
      }
    }
  }
};

}  // namespace plait::detail
