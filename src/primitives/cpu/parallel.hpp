// Loops on several CPU threads (see pool.hpp). If tasks throw, the loop throws what the first did.
#pragma once

#include "core/portable.hpp"

namespace plait::detail::cpu {

/// The type-erased form of parallel_tasks, which keeps the scheduler out of this header.
using Task = void (*)(const void* body, int64_t task, int worker);
void run_tasks(int threads, int64_t tasks, Task task, const void* body);

/// Calls body(task, worker) for each task, handing tasks out as workers come free.
/// `worker` is below `threads`, and below `tasks`.
template <class Body>
void parallel_tasks(int threads, int64_t tasks, const Body& body) {
  const Task call = [](const void* erased, int64_t task, int worker) {
    (*static_cast<const Body*>(erased))(task, worker);
  };
  run_tasks(threads, tasks, call, &body);
}

/// Calls body(begin, end) on ranges of `grain` that cover [0, count).
template <class Body>
void parallel_for(int threads, int64_t count, int64_t grain, const Body& body) {
  parallel_tasks(threads, ceil_div(count, grain),
                 [&](int64_t task, int) { body(task * grain, min(count, (task + 1) * grain)); });
}

}  // namespace plait::detail::cpu
