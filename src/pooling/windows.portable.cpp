// Pooling over a kernel map. A thread owns some lanes of one target, and visits its taps in order.
#include "pooling/accumulator.hpp"

namespace plait::detail::pooling::PLAIT_BACKEND {
namespace {

/// The taps that a GPU thread loads at once: a whole 2 x 2 x 2 window, or a third of 3 x 3 x 3.
constexpr int tap_batch = 9;

template <class T, class L, Keep Kept>
void pool(const Operation& op, Operands operands, Windows windows, int32_t* argmax) {
  const auto* features = static_cast<const T*>(operands.input);
  const auto* weights = static_cast<const Wide<T>*>(windows.weights);
  const auto pool_target = PLAIT_LAMBDA(int64_t target, L lanes) {
    Accumulator<T, L, Kept> accumulator(lanes);
    int32_t count = 0;
    gather<tap_batch>(
        0, windows.taps,
        [&](int32_t tap) { return windows.map.data[tap * windows.targets + target]; },
        [&](int32_t source) { return windows.map.is_row(source); },
        [&](int32_t, int32_t source) { return lanes.load(features, source); },
        [&](int32_t tap, int32_t, const auto& values) {
          const bool weighted = Kept == Keep::sum && weights != nullptr;
          const Wide<T> weight = weighted ? weights[tap * windows.targets + target] : 1;
          accumulator.add([&](int lane) { return widen(values[lane]) * weight; },
                          [&](int) { return tap; });
          ++count;
        });
    accumulator.finish(operands, argmax, target, count);
  };
  for_each_lanes<L>(op, windows.targets, operands.channels, windows.taps, pool_target);
}

}  // namespace

void pool_windows(const Operation& op, const Operands& operands, const Windows& windows,
                  int32_t* argmax) {
  visit_operands(operands, argmax, [&]<class T, class L>(T, L) {
    if (operands.reduce != Reduce::max) return pool<T, L, Keep::sum>(op, operands, windows, argmax);
    if (argmax == nullptr) return pool<T, L, Keep::max>(op, operands, windows, argmax);
    pool<T, L, Keep::argmax>(op, operands, windows, argmax);
  });
}

}  // namespace plait::detail::pooling::PLAIT_BACKEND
