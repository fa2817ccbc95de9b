// Parallel loops with dynamic scheduling: threads draw task numbers from one atomic counter.
#include "primitives/cpu/parallel.hpp"

#include <atomic>
#include <cfenv>
#include <exception>
#include <mutex>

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
  /// The caller's rounding and its treatment of subnormals. A worker would otherwise keep those of
  /// the thread that started it, and a result would depend on who took which task.
  std::fenv_t floating_point = {};
  /// What the lowest task that failed threw. Tasks are handed out in order, so that one is the same
  /// at any number of threads.
  std::exception_ptr failure = nullptr;
  int64_t failed_task = INT64_MAX;
  std::mutex failure_mutex = {};
  alignas(64) std::atomic<int64_t> handed_out = 0;
};

void take_tasks(void* state, int worker) noexcept {
  SharedLoop& loop = *static_cast<SharedLoop*>(state);
  const bool checks = worker == 0 && interrupt_check != nullptr;
  if (worker != 0) std::fesetenv(&loop.floating_point);
  in_shared_task = true;
  for (int64_t next = loop.handed_out++; next < loop.tasks; next = loop.handed_out++) {
    int64_t step = -1;  // an interruption comes before the failure of any task
    try {
      if (checks) interrupt_check();
      step = next;
      loop.task(loop.body, next, worker);
    } catch (...) {
      loop.handed_out = loop.tasks;
      const std::scoped_lock lock(loop.failure_mutex);
      if (step < loop.failed_task) {
        loop.failed_task = step;
        loop.failure = std::current_exception();
      }
    }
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
  std::fegetenv(&loop.floating_point);
  share_work(static_cast<int>(min<int64_t>(threads, tasks)) - 1, take_tasks, &loop);
  if (loop.failure) std::rethrow_exception(loop.failure);
}

}  // namespace plait::detail::cpu
