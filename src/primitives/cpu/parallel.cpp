// Parallel loops with dynamic scheduling: threads draw task numbers from one atomic counter.
#include "primitives/cpu/parallel.hpp"

#include <atomic>
#include <exception>

#include "primitives/cpu/interrupt.hpp"
#include "primitives/cpu/pool.hpp"

namespace plait::detail::cpu {
namespace {

void (*interrupt_check)() = nullptr;

// Whether this thread is in a task of a shared loop. A loop inside it is neither shared nor
// interrupted.
thread_local bool in_shared_task = false;

/// A loop whose tasks several threads take in turn.
struct SharedLoop {
  int64_t tasks;
  Task task;
  const void* body;
  std::exception_ptr interruption = nullptr;
  alignas(64) std::atomic<int64_t> handed_out = 0;
};

void take_tasks(void* state, int worker) noexcept {
  SharedLoop& loop = *static_cast<SharedLoop*>(state);
  const bool checks = worker == 0 && interrupt_check != nullptr;
  in_shared_task = true;
  for (int64_t next = loop.handed_out++; next < loop.tasks; next = loop.handed_out++) {
    try {
      if (checks) interrupt_check();
    } catch (...) {
      loop.interruption = std::current_exception();
      loop.handed_out = loop.tasks;
      break;
    }
    loop.task(loop.body, next, worker);
  }
  in_shared_task = false;
}

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void run_tasks(int threads, int64_t tasks, Task task, const void* body) {
  if (threads == 1 || tasks <= 1 || in_shared_task) {
    const bool checks = interrupt_check != nullptr && !in_shared_task;
    for (int64_t next = 0; next < tasks; ++next) {
      if (checks) interrupt_check();
      task(body, next, 0);
    }
    return;
  }
  SharedLoop loop{tasks, task, body};
  share_work(static_cast<int>(min<int64_t>(threads, tasks)) - 1, take_tasks, &loop);
  if (loop.interruption) std::rethrow_exception(loop.interruption);
}

}  // namespace plait::detail::cpu
