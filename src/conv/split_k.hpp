// Split-K for the weight gradient: its long sums over hits are divided, and added up again in a
// fixed order.
//
// The targets are cut into ranges, called waves. A wave has a fixed number of slots, each of which
// is one task with its own partial sums. The taps share the slots in proportion to their hits. A
// tap's slots take its hits chunk by chunk in turn, so that all the slots of a wave pass over the
// same rows at about the same time, and find them in the cache.
#pragma once

#include "conv/problem.hpp"

namespace plait::detail::conv {

struct SplitK {
  int waves;
  /// The slots in a wave: at least one for each tap.
  int slots;

  PLAIT_INLINE int64_t count() const { return int64_t{waves} * slots; }
};

/// Chooses up to `waves` waves of about `slots` slots, and fewer where a slot would have under
/// `min_hits` hits.
inline SplitK choose_split_k(const HitsView& hits, int64_t waves, int64_t slots, int64_t min_hits) {
  const int64_t useful = hits.count / min_hits;
  slots = max<int64_t>(min(slots, hits.taps + useful), hits.taps + min<int64_t>(useful, hits.taps));
  return {static_cast<int>(clamp<int64_t>(useful / slots, 1, waves)), static_cast<int>(slots)};
}

/// One slot's work: the hits from `begin` to `end` are cut into chunks, and it takes chunk `turn`
/// of every `turns`.
struct SplitKSlice {
  int64_t begin;
  int64_t end;
  int turn;
  int turns;

  PLAIT_INLINE int64_t first(int chunk) const { return begin + int64_t{turn} * chunk; }
  PLAIT_INLINE int64_t stride(int chunk) const { return int64_t{turns} * chunk; }
};

/// The slots' work and their partial sums.
struct PartialsView {
  SplitK split;
  /// [waves, slots]: each slot's work.
  SplitKSlice* split_slices;
  /// [waves, taps + 1]: each tap's first slot.
  int32_t* first_slots;
  /// [waves, slots, in, groups * out]: the partial sums. Each slot writes all of its own, so they
  /// need no clearing.
  void* sums;

  /// A tap's slots in a wave are those from first_slot(wave, tap) to first_slot(wave, tap + 1).
  PLAIT_INLINE int64_t first_slot(int64_t wave, int64_t tap, int taps) const {
    return wave * split.slots + first_slots[wave * (taps + 1) + tap];
  }
};

struct Partials {
  Array memory;
  PartialsView view;
};

/// Allocates the partial sums, and gives each slot its slice of the hits.
PLAIT_PER_DEVICE(Partials plan_split_k(const Operation& op, const Wgrad& product, SplitK split))

/// Adds up the partial sums into the product's output.
PLAIT_PER_DEVICE(void add_partials(const Operation& op, const Wgrad& product,
                                   const PartialsView& partials))

}  // namespace plait::detail::conv
