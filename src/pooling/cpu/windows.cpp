// Pooling over a kernel map, on the CPU. A task owns some targets.
#include "pooling/cpu/windows.hpp"

#include "primitives/cpu/isa.hpp"

namespace plait::detail::pooling::cpu {

void pool_windows(const Operation& op, const Operands& operands, const Windows& windows,
                  int32_t* argmax) {
  if (operands.channels == 0 || windows.targets == 0) return;
  // A task reads a stretch of each of the map's rows, which must be long enough to stream.
  const int64_t taps = max(windows.taps, 1);
  const int64_t by_work = 128 * loop_grain / max<int64_t>(operands.channels, 32) / taps;
  const int64_t grain = clamp<int64_t>(by_work, 1, windows.targets);
  const int64_t tasks = ceil_div(windows.targets, grain);
  const int threads = op.threads();
  const WorkerHits memory(op, min<int64_t>(threads, tasks), grain, taps);
  parallel_tasks(threads, tasks, [&](int64_t task, int worker) {
    const int64_t begin = task * grain;
    const int64_t end = min(begin + grain, windows.targets);
    visit_isa([&](auto isa) {
      find_hits(isa, windows, begin, end, memory[worker]);
      pool_targets(isa, operands, windows, memory[worker], argmax, begin, end);
    });
  });
}

}  // namespace plait::detail::pooling::cpu
