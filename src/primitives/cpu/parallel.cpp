#include "primitives/cpu/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>

namespace plait::detail::cpu {
namespace {

// A forked child would wait for pool threads that it does not have, so the pool is ended before
// each fork. This is set at load: the pool may be one that another library started.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);

}  // namespace

void run_tasks(int threads, int64_t tasks, Task task, const void* body) {
  if (threads == 1 || tasks <= 1) {
    for (int64_t next = 0; next < tasks; ++next) task(body, next, 0);
    return;
  }
  std::atomic<int64_t> handed_out = 0;
  // The team keeps its size even for few tasks: libgomp ends the threads that a team leaves out.
#pragma omp parallel num_threads(threads)
  {
    const int worker = omp_get_thread_num();
    if (worker < tasks) {
      for (int64_t next = handed_out++; next < tasks; next = handed_out++) task(body, next, worker);
    }
  }
}

}  // namespace plait::detail::cpu
