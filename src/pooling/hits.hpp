// The transpose of a kernel map, as a list of hits for each source, and the sum over such a list
// that is the gradient of a pool.
#pragma once

#include "pooling/accumulator.hpp"
#include "pooling/tuning.hpp"

namespace plait::detail::pooling::PLAIT_BACKEND {

/// Up to piece_hits neighbouring hits of a crowded source.
struct Piece {
  int32_t source;
  /// Its place among the source's pieces, which are listed one after the other.
  int32_t number;
  /// In a source's first piece, how many of its pieces have been added up.
  int32_t added;
};

/// The hits of each source. A hit is its target times 2^32, plus its tap.
struct HitLists {
  /// [sources + 1]: where each source's hits begin.
  int64_t* starts;
  int64_t* hits;
  /// [targets]: the number of sources in each window.
  int32_t* window_sizes;
  /// On a GPU: the pieces of the crowded sources, their number, and the most that one source has.
  Piece* pieces;
  int64_t* piece_count;
  int64_t* longest;
};

/// What a thread reads for one hit: the target's gradient, and what decides the source's share.
template <class Values, class Share>
struct Term {
  Values values;
  Share share;
};

/// The share of a sum or a mean is a factor, and that of a maximum depends on the tap in each lane.
template <class T, class L, bool Max>
struct AddHits {
  using Sum = Accumulator<T, L, Keep::sum>;

  Operands operands;
  Windows windows;
  HitLists lists;
  const int32_t* argmax;

  PLAIT_INLINE auto load(const L& lanes, int64_t hit) const {
    const int64_t target = hit >> 32;
    const auto values = lanes.load(static_cast<const T*>(operands.input), target);
    using Values = std::remove_const_t<decltype(values)>;
    if constexpr (Max) {
      return Term<Values, decltype(lanes.load(argmax, 0))>{values, lanes.load(argmax, target)};
    } else {
      const auto* weights = static_cast<const Wide<T>*>(windows.weights);
      Wide<T> factor = 1;
      if (weights != nullptr) {
        factor = weights[static_cast<int32_t>(hit) * windows.targets + target];
      } else if (operands.reduce == Reduce::mean) {
        factor /= static_cast<Wide<T>>(lists.window_sizes[target]);
      }
      return Term<Values, Wide<T>>{values, factor};
    }
  }

  template <class Loaded>
  PLAIT_INLINE static Wide<T> part(const Loaded& term, int64_t hit, int lane) {
    const Wide<T> value = widen(term.values[lane]);
    if constexpr (Max) {
      // A mask, since the compiler would move the widening into a branch, and not vectorise it.
      using Bits = std::conditional_t<sizeof(value) == 8, int64_t, int32_t>;
      const Bits mask = -static_cast<Bits>(term.share[lane] == static_cast<int32_t>(hit));
      return same_bits<Wide<T>>(same_bits<Bits>(value) & mask);
    } else {
      return value * term.share;
    }
  }

  /// Adds the hits [begin, end) of the lists to a sum.
  PLAIT_INLINE void add(Sum& sum, int64_t begin, int64_t end) const {
    gather<Max && L::capacity == 8 ? hit_batch / 2 : hit_batch>(
        begin, end, [&](int64_t i) { return lists.hits[i]; }, [](int64_t) { return true; },
        [&](int64_t, int64_t hit) { return load(sum.lanes, hit); },
        [&](int64_t, int64_t hit, const auto& term) {
          sum.add([&](int lane) { return part(term, hit, lane); }, [](int) { return 0; });
        });
  }

  /// Writes some lanes of a source's gradient.
  PLAIT_INLINE void operator()(int64_t source, L lanes) const {
    const int64_t begin = lists.starts[source];
    const int64_t end = lists.starts[source + 1];
    if (on_gpu && end - begin > max_uncrowded_hits) return;
    Sum sum(lanes);
    add(sum, begin, end);
    sum.finish(operands, nullptr, source, begin == end ? 0 : 1);
  }
};

}  // namespace plait::detail::pooling::PLAIT_BACKEND
