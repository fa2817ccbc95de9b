// Pooling over a kernel map, on the CPU. A task owns some targets.
#include "pooling/cpu/windows.hpp"

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/loops.hpp"

namespace plait::detail::pooling::cpu {

void pool_windows(const Operation& op, const Operands& operands, const Windows& windows,
                  int32_t* argmax) {
  if (operands.channels == 0) return;
  const int64_t grain = max<int64_t>(8 * loop_grain / operands.channels / max(windows.taps, 1), 1);
  parallel_for(op.threads(), windows.targets, grain, [&](int64_t begin, int64_t end) {
    visit_isa([&](auto isa) { pool_targets(isa, operands, windows, argmax, begin, end); });
  });
}

}  // namespace plait::detail::pooling::cpu
