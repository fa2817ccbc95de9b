#include "primitives/cpu/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <exception>

#include "primitives/cpu/interrupt.hpp"

namespace plait::detail::cpu {
namespace {

// A forked child would wait for pool threads that it does not have, so the pool is ended before
// each fork. This is set at load: the pool may be one that another library started.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);

void (*interrupt_check)() = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void run_tasks(int threads, int64_t tasks, Task task, const void* body) {
  const bool checks = interrupt_check != nullptr && omp_get_level() == 0;
  if (threads == 1 || tasks <= 1) {
    for (int64_t next = 0; next < tasks; ++next) {
      if (checks) interrupt_check();
      task(body, next, 0);
    }
    return;
  }
  std::atomic<int64_t> handed_out = 0;
  std::exception_ptr interruption;
  // The team keeps its size even for few tasks: libgomp ends the threads that a team leaves out.
#pragma omp parallel num_threads(threads)
  {
    const int worker = omp_get_thread_num();
    if (worker < tasks) {
      for (int64_t next = handed_out++; next < tasks; next = handed_out++) {
        try {
          if (checks && worker == 0) interrupt_check();
        } catch (...) {
          interruption = std::current_exception();
          handed_out = tasks;
          break;
        }
        task(body, next, worker);
      }
    }
  }
  if (interruption) std::rethrow_exception(interruption);
}

}  // namespace plait::detail::cpu
