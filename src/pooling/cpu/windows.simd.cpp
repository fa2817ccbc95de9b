// Pools a run of targets. A target visits its hits in the order of their taps, once for each strip
// of its channels. A strip's totals stay in registers.
#include "pooling/cpu/windows.hpp"

#include "pooling/accumulator.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"

namespace plait::detail::pooling::cpu {
namespace {

constexpr int mask_taps = 32;
/// The targets whose hits are found at once.
constexpr int group = 64;

/// Lanes whose number is known when they are compiled.
template <int Size>
struct Strip {
  static constexpr int capacity = Size;

  int64_t channels;
  int64_t first;

  PLAIT_INLINE int size() const { return Size; }

  template <class T>
  PLAIT_INLINE const T* load(const T* array, int64_t row) const {
    return array + row * channels + first;
  }

  template <class T, class ValueOf>
  PLAIT_INLINE void store(T* array, int64_t row, const ValueOf& value_of) const {
    T* to = array + row * channels + first;
    for (int lane = 0; lane < Size; ++lane) to[lane] = value_of(lane);
  }
};

/// Sets a bit for each hit among up to 32 taps of `count` targets. Which taps are hits could not be
/// predicted, so this takes no branch.
PLAIT_INLINE void find_hits(const Windows& windows, int64_t first_tap, int64_t first_target,
                            int64_t count, uint32_t* __restrict__ masks) {
  for (int64_t i = 0; i < count; ++i) masks[i] = 0;
  for (int64_t tap = min<int64_t>(windows.taps, first_tap + mask_taps) - 1; tap >= first_tap;
       --tap) {
    const int32_t* const entries = windows.map.data + tap * windows.targets + first_target;
    for (int64_t i = 0; i < count; ++i) {
      masks[i] = 2 * masks[i] + static_cast<uint32_t>(windows.map.is_row(entries[i]));
    }
  }
}

/// `hits` are those of the first 32 taps.
template <class T, Keep Kept, class L>
PLAIT_INLINE void pool_target(const Operands& operands, const Windows& windows, int32_t* argmax,
                              int64_t target, uint32_t hits, const L& lanes) {
  const auto* weights = static_cast<const Wide<T>*>(windows.weights);
  Accumulator<T, L, Kept> accumulator(lanes);
  int32_t count = 0;
  for (int64_t first = 0; first < windows.taps; first += mask_taps) {
    if (first > 0) find_hits(windows, first, target, 1, &hits);
    for (; hits != 0; hits &= hits - 1, ++count) {
      const auto tap = static_cast<int32_t>(first + lowest_bit(hits));
      const int64_t entry = tap * windows.targets + target;
      const T* values = lanes.load(static_cast<const T*>(operands.input), windows.map.data[entry]);
      const Wide<T> weight = Kept == Keep::sum && weights != nullptr ? weights[entry] : 1;
      accumulator.add([&](int lane) { return widen(values[lane]) * weight; },
                      [&](int) { return tap; });
    }
  }
  accumulator.finish(operands, argmax, target, count);
}

template <class T, Keep Kept>
__attribute__((flatten)) void pool_run(Operands operands, Windows windows, int32_t* argmax,
                                       int64_t begin, int64_t end) {
  constexpr int size = 256 / sizeof(Wide<T>);
  const int64_t channels = operands.channels;
  for (; begin < end; begin += group) {
    uint32_t masks[group];
    const int64_t count = min<int64_t>(end - begin, group);
    find_hits(windows, 0, begin, count, masks);
    for (int64_t i = 0; i < count; ++i) {
      int64_t first = 0;
      for (; first + size <= channels; first += size) {
        pool_target<T, Kept>(operands, windows, argmax, begin + i, masks[i],
                             Strip<size>{channels, first});
      }
      if (first == channels) continue;
      pool_target<T, Kept>(operands, windows, argmax, begin + i, masks[i],
                           Lanes{channels, first, static_cast<int>(channels - first)});
    }
  }
}

}  // namespace

template <class Isa>
__attribute__((flatten)) void pool_targets(Isa, const Operands& operands, const Windows& windows,
                                           int32_t* argmax, int64_t begin, int64_t end) {
  visit_reduction(operands, argmax != nullptr, [&]<class T, class L, Keep Kept>() {
    pool_run<T, Kept>(operands, windows, argmax, begin, end);
  });
}

template void pool_targets(PLAIT_ISA, const Operands&, const Windows&, int32_t*, int64_t, int64_t);

}  // namespace plait::detail::pooling::cpu
