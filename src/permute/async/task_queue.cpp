// The thread that works through a TaskQueue.
#include "permute/async/task_queue.hpp"

#include <thread>

namespace plait::detail {

std::shared_future<bool> TaskQueue::push(std::function<bool()> work) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back({std::move(work), {}});
  if (tasks_.size() == 1) {
    try {
      std::thread([this, before = last_] {
        if (before.valid()) before.wait();  // the previous thread may not have reported yet
        run_tasks();
      }).detach();
    } catch (...) {
      tasks_.clear();
      throw;
    }
  }
  return last_ = tasks_.back().result.get_future();
}

void TaskQueue::wait() {
  std::unique_lock lock(mutex_);
  const std::shared_future<bool> last = last_;
  lock.unlock();
  if (last.valid()) last.wait();
}

void TaskQueue::run_tasks() {
  for (bool more = true; more;) {
    std::unique_lock lock(mutex_);
    Task task = std::move(tasks_.front());
    lock.unlock();

    bool value = false;
    std::exception_ptr error;
    try {
      value = task.work();
    } catch (...) {
      error = std::current_exception();
    }

    // Whoever sees the last result may destroy the queue or fork, so that comes after this.
    lock.lock();
    tasks_.pop_front();
    more = !tasks_.empty();
    lock.unlock();
    error ? task.result.set_exception(error) : task.result.set_value(value);
  }
}

}  // namespace plait::detail
