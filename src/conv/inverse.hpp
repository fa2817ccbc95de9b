// What only gradients need of a kernel map: its hits, listed by tap, and its inverse, which gives
// the targets of each source.
#pragma once

#include "conv/tiles.hpp"

namespace plait::detail::conv {

/// An entry of the kernel map that is not -1: an input row and the output row that reads it.
struct alignas(8) Hit {
  int32_t source;
  int32_t target;
};

/// All hits, sorted by tap, and within a tap by target.
struct HitsView {
  /// The targets are indexed in runs of this many.
  static constexpr int run_rows = word_bits;

  /// It may hold the hits of other maps too.
  const Hit* list;
  int64_t count;
  int taps;
  int64_t runs;
  /// [taps * runs + 1]: where in `list` the hits of each tap and run begin.
  const int64_t* starts;

  /// Returns the place of a tap's first hit at or after `run`, which is from 0 to `runs`.
  PLAIT_INLINE int64_t start(int tap, int64_t run) const { return starts[tap * runs + run]; }
};

/// The memory of the hits of one map or several.
struct HitLists {
  Array list;
  Array starts;
};

/// Lists the hits of several maps, with one wait, and writes a view of each one's to `views`. It
/// reads a map that is in ELL form, and otherwise only the tiles.
PLAIT_PER_DEVICE(HitLists list_hits(const Operation& op, std::span<const TileJob> maps,
                                    std::span<HitsView> views))

struct Inverse {
  HitLists lists;
  HitsView hits{};
  /// Whether tap k of the inverse is tap K - 1 - k of the map itself, as for any centred
  /// submanifold kernel. The forward tiles then serve the input gradient too.
  bool mirrored = false;
  /// The inverse as tiles, unless it is mirrored: each source's first target under each tap.
  Tiles tiles;
  /// [taps, targets]: the next target with the same source, or -1. Empty if no source is shared.
  Array next;
};

/// Builds the inverse. It waits for the stream, so the result is ready for any other stream.
PLAIT_PER_DEVICE(Inverse invert(const Operation& op, const TilesView& forward, int64_t sources))

}  // namespace plait::detail::conv
