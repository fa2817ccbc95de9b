// Reduces runs of neighbouring rows, which is nearly all the work of a global pool. It reads two
// runs side by side, since one core loads two streams about 15% faster than one.
#include "pooling/cpu/segments.hpp"

#include "pooling/cpu/strips.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::pooling::cpu {
namespace {

template <class T, Keep Kept>
__attribute__((flatten)) void reduce_pair(Operands operands, int64_t one, int64_t other,
                                          Wide<T>* totals, int32_t* labels) {
  for_each_strip<T, Kept == Keep::sum>(operands.channels, [&]<class L>(const L& lanes) {
    const auto add = [&](Accumulator<T, L, Kept>& running, int64_t row) {
      const T* values = lanes.load(static_cast<const T*>(operands.input), row);
      running.add([&](int lane) { return widen(values[lane]); },
                  [&](int) { return static_cast<int32_t>(row); });
    };
    Accumulator<T, L, Kept> first(lanes);
    Accumulator<T, L, Kept> second(lanes);
    for (int row = 0; row < fan_in; ++row) {
      add(first, one * fan_in + row);
      add(second, other * fan_in + row);
    }
    first.save(totals, labels, one);
    second.save(totals, labels, other);
  });
}

}  // namespace

template <class Isa>
__attribute__((flatten)) void reduce_row_runs(Isa, const Operands& operands, const int64_t* entries,
                                              int count, void* totals, int32_t* labels) {
  visit_reduction(operands, labels != nullptr, [&]<class T, class L, Keep Kept>() {
    // Of an odd number, the middle entry is filled twice.
    for (int i = 0; 2 * i < count; ++i) {
      reduce_pair<T, Kept>(operands, entries[i], entries[i + count / 2],
                           static_cast<Wide<T>*>(totals), labels);
    }
  });
}

template void reduce_row_runs(PLAIT_ISA, const Operands&, const int64_t*, int, void*, int32_t*);

}  // namespace plait::detail::pooling::cpu
