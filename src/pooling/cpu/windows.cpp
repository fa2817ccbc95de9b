// Pooling over a kernel map, on the CPU. A task owns some targets, and visits their taps in order.
#include "pooling/accumulator.hpp"

namespace plait::detail::pooling::cpu {
namespace {

template <class T, class L, Keep Kept>
void pool(const Operation& op, Operands operands, Windows windows, int32_t* argmax) {
  const auto* features = static_cast<const T*>(operands.input);
  const auto* weights = static_cast<const Wide<T>*>(windows.weights);
  const auto pool_target = [=](int64_t target, L lanes) {
    Accumulator<T, L, Kept> accumulator(lanes);
    int32_t count = 0;
    for (int32_t tap = 0; tap < windows.taps; ++tap) {
      const int32_t source = windows.map.data[tap * windows.targets + target];
      if (!windows.map.is_row(source)) continue;
      const T* values = lanes.load(features, source);
      const bool weighted = Kept == Keep::sum && weights != nullptr;
      const Wide<T> weight = weighted ? weights[tap * windows.targets + target] : 1;
      accumulator.add([&](int lane) { return widen(values[lane]) * weight; },
                      [&](int) { return tap; });
      ++count;
    }
    accumulator.finish(operands, argmax, target, count);
  };
  for_each_lanes<L>(op, windows.targets, operands.channels, windows.taps, pool_target);
}

}  // namespace

void pool_windows(const Operation& op, const Operands& operands, const Windows& windows,
                  int32_t* argmax) {
  visit_reduction(operands, argmax != nullptr, [&]<class T, class L, Keep Kept>() {
    pool<T, L, Kept>(op, operands, windows, argmax);
  });
}

}  // namespace plait::detail::pooling::cpu
