// Pools a run of targets. Their hits are listed first, so that each row can be asked for well
// before it is read. A target then visits its hits once for each strip of its channels.
#include "pooling/cpu/windows.hpp"

#include "pooling/cpu/strips.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::pooling::cpu {
namespace {

constexpr int group = TargetHits::group;
constexpr int mask_taps = TargetHits::mask_taps;

/// Sets a bit for each hit among up to 32 taps of `count` targets. Which taps are hits could not be
/// predicted, so this takes no branch.
PLAIT_INLINE void make_masks(const Windows& windows, int64_t first_tap, int64_t first_target,
                             int64_t count, uint32_t* __restrict__ masks) {
  constexpr int64_t ahead = 2 * group;
  const int64_t later = first_target + ahead + group <= windows.targets ? ahead : 0;
  for (int64_t i = 0; i < count; ++i) masks[i] = 0;
  for (int64_t tap = min<int64_t>(windows.taps, first_tap + mask_taps) - 1; tap >= first_tap;
       --tap) {
    const int32_t* const entries = windows.map.data + tap * windows.targets + first_target;
    for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(entries + later + i);
    for (int64_t i = 0; i < count; ++i) {
      masks[i] = 2 * masks[i] + static_cast<uint32_t>(windows.map.is_row(entries[i]));
    }
  }
}

/// Lists the hits of one word of a target's mask from the place `at` on, and returns their end. It
/// writes several at once, used or not, since their number could not be predicted either.
PLAIT_INLINE int64_t list_mask(const Windows& windows, int64_t first_tap, int64_t target,
                               uint32_t mask, const TargetHits& hits, int64_t at) {
  constexpr int batch = 4;
  const int64_t end = at + popcount(mask);
  for (; at < end; at += batch) {
    for (int i = 0; i < batch; ++i, mask &= mask - 1) {
      const int64_t tap = first_tap + (__builtin_ctzll(mask | uint64_t{1} << 32) & 31);
      hits.taps[at + i] = static_cast<int32_t>(tap);
      hits.sources[at + i] = windows.map.data[tap * windows.targets + target];
    }
  }
  return end;
}

template <class T, Keep Kept>
__attribute__((flatten)) void pool_run(Operands operands, Windows windows, TargetHits hits,
                                       int32_t* argmax, int64_t begin, int64_t end) {
  const auto* features = static_cast<const T*>(operands.input);
  const auto* weights = static_cast<const Wide<T>*>(windows.weights);
  for (int64_t target = begin, first = 0; target < end; ++target) {
    const int32_t size = hits.sizes[target - begin];
    for_each_strip<T, Kept == Keep::sum>(operands.channels, [&]<class L>(const L& lanes) {
      lanes.prefetch(static_cast<const T*>(operands.output), min(target + 8, end - 1));
      Accumulator<T, L, Kept> accumulator(lanes);
      for (int64_t hit = first; hit < first + size; ++hit) {
        lanes.prefetch(features, hits.sources[hit + prefetch_distance]);
        const int32_t tap = hits.taps[hit];
        const T* values = lanes.load(features, hits.sources[hit]);
        const Wide<T> weight =
            Kept == Keep::sum && weights != nullptr ? weights[tap * windows.targets + target] : 1;
        accumulator.add([&](int lane) { return widen(values[lane]) * weight; },
                        [&](int) { return tap; });
      }
      accumulator.finish(operands, argmax, target, size);
    });
    first += size;
  }
}

}  // namespace

template <class Isa>
int64_t find_hits(Isa, const Windows& given, int64_t begin, int64_t end, const TargetHits& memory) {
  const Windows windows = given;
  const TargetHits hits = memory;
  const auto words = ceil_div<int64_t>(windows.taps, mask_taps);
  int64_t at = 0;
  for (int64_t first = begin; first < end; first += group) {
    const int64_t count = min<int64_t>(end - first, group);
    for (int64_t word = 0; word < words; ++word) {
      uint32_t* const masks = hits.masks + word * group;
      if (count == group) {
        make_masks(windows, word * mask_taps, first, group, masks);  // these stay in registers
      } else {
        make_masks(windows, word * mask_taps, first, count, masks);
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t start = at;
      for (int64_t word = 0; word < words; ++word) {
        at =
            list_mask(windows, word * mask_taps, first + i, hits.masks[word * group + i], hits, at);
      }
      hits.sizes[first + i - begin] = static_cast<int32_t>(at - start);
    }
  }
  for (int i = 0; i < TargetHits::padding; ++i) hits.sources[at + i] = 0;
  return at;
}

template <class Isa>
__attribute__((flatten)) void pool_targets(Isa, const Operands& operands, const Windows& windows,
                                           const TargetHits& hits, int32_t* argmax, int64_t begin,
                                           int64_t end) {
  visit_reduction(operands, argmax != nullptr, [&]<class T, class L, Keep Kept>() {
    pool_run<T, Kept>(operands, windows, hits, argmax, begin, end);
  });
}

template int64_t find_hits(PLAIT_ISA, const Windows&, int64_t, int64_t, const TargetHits&);
template void pool_targets(PLAIT_ISA, const Operands&, const Windows&, const TargetHits&, int32_t*,
                           int64_t, int64_t);

}  // namespace plait::detail::pooling::cpu
