// What only gradients need of a kernel map: its hits, listed by tap, and its inverse.
#pragma once

#include "conv/tiles.hpp"

namespace plait::detail::conv {

struct alignas(8) Hit {
  int32_t source;
  int32_t target;
};

/// The hits by tap, and within a tap by target.
struct HitsView {
  /// Targets in a run.
  static constexpr int run_rows = word_bits;

  const Hit* list;
  int64_t count;
  int taps;
  int64_t runs;
  /// [taps * runs + 1]
  const int64_t* starts;

  /// The first hit of a tap at or after a run, for 0 to `runs`.
  PLAIT_INLINE int64_t start(int tap, int64_t run) const { return starts[tap * runs + run]; }
};

struct Inverse {
  Array list;
  Array starts;
  HitsView hits{};
  /// Tap k of the inverse is tap K - 1 - k of the map itself, as for any centred submanifold
  /// kernel.
  bool mirrored = false;
  /// Unless mirrored: each source's first target under each tap.
  Tiles tiles;
  /// [taps, targets]: the next target with the same source, or -1. Empty if no source is shared.
  Array next;
};

/// It waits, and its result is finished.
PLAIT_PER_DEVICE(Inverse invert(const Operation& op, const TilesView& forward, int64_t sources))

}  // namespace plait::detail::conv
