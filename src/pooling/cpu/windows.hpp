// The SIMD entry points of pooling over a kernel map, and of its gradient.
#pragma once

#include "pooling/hits.hpp"

namespace plait::detail::pooling::cpu {

/// How many hits ahead a row's memory is asked for. Most hits repeat a recent row, so it takes this
/// many to keep several loads in flight.
inline constexpr int prefetch_distance = 64;

/// The hits of a run of targets, in the order of their targets and then of their taps.
struct TargetHits {
  /// The targets whose masks are made at once, and the taps in one word of a mask.
  static constexpr int group = 64;
  static constexpr int mask_taps = 32;
  /// The entries after the last hit that may be written or read.
  static constexpr int padding = prefetch_distance;

  int32_t* sources;
  int32_t* taps;
  /// [targets]: the number of each one's hits.
  int32_t* sizes;
  /// [words, group]: scratch.
  uint32_t* masks;
};

/// Memory for the TargetHits of each worker, for runs of up to `targets`.
class WorkerHits {
 public:
  WorkerHits(const Operation& op, int64_t workers, int64_t targets, int64_t taps)
      : entries_(targets * taps + TargetHits::padding),
        targets_(targets),
        step_(2 * entries_ + targets + (taps / TargetHits::mask_taps + 1) * TargetHits::group),
        memory_(op.scratch<int32_t>(workers * step_)) {}

  TargetHits operator[](int worker) const {
    int32_t* const first = memory_.data() + worker * step_;
    int32_t* const sizes = first + 2 * entries_;
    return {first, first + entries_, sizes, reinterpret_cast<uint32_t*>(sizes + targets_)};
  }

 private:
  int64_t entries_;
  int64_t targets_;
  int64_t step_;
  Scratch<int32_t> memory_;
};

/// Lists the hits of the targets [begin, end), and returns their number.
template <class Isa>
int64_t find_hits(Isa, const Windows& windows, int64_t begin, int64_t end, const TargetHits& hits);

/// Pools the targets [begin, end), whose hits are listed.
template <class Isa>
void pool_targets(Isa, const Operands& operands, const Windows& windows, const TargetHits& hits,
                  int32_t* argmax, int64_t begin, int64_t end);

/// Writes the gradient of `count` sources from `first` on. `lists` holds those sources alone.
template <class Isa>
void add_hits(Isa, const Operands& operands, const Windows& windows, const HitLists& lists,
              const int32_t* argmax, int64_t first, int64_t count);

}  // namespace plait::detail::pooling::cpu
