// Adds up the listed hits of a run of sources, once for each strip of their channels.
#include "pooling/cpu/strips.hpp"
#include "pooling/cpu/windows.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::pooling::cpu {
namespace {

template <class T, bool Max>
__attribute__((flatten)) void add_run(Operands operands, Windows windows, HitLists lists,
                                      const int32_t* argmax, int64_t first, int64_t count) {
  const int64_t last = lists.starts[count] - 1;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = lists.starts[i];
    const int64_t end = lists.starts[i + 1];
    for_each_strip<T, !Max>(operands.channels, [&]<class L>(const L& lanes) {
      const AddHits<T, L, Max> terms{operands, windows, lists, argmax};
      Accumulator<T, L, Keep::sum> sum(lanes);
      for (int64_t hit = begin; hit < end; ++hit) {
        const int64_t later = lists.hits[min(hit + prefetch_distance, last)] >> 32;
        lanes.prefetch(static_cast<const T*>(operands.input), later);
        if constexpr (Max) lanes.prefetch(argmax, later);
        terms.add(sum, hit, hit + 1);
      }
      sum.finish(operands, nullptr, first + i, begin == end ? 0 : 1);
    });
  }
}

}  // namespace

template <class Isa>
__attribute__((flatten)) void add_hits(Isa, const Operands& operands, const Windows& windows,
                                       const HitLists& lists, const int32_t* argmax, int64_t first,
                                       int64_t count) {
  visit_floating(operands.dtype, [&]<class T>(T) {
    if (operands.reduce == Reduce::max) {
      add_run<T, true>(operands, windows, lists, argmax, first, count);
    } else {
      add_run<T, false>(operands, windows, lists, argmax, first, count);
    }
  });
}

template void add_hits(PLAIT_ISA, const Operands&, const Windows&, const HitLists&, const int32_t*,
                       int64_t, int64_t);

}  // namespace plait::detail::pooling::cpu
