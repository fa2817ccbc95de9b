// The queue on which a plan's asynchronous CPU calls run.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <mutex>

namespace plait::detail {

/// Runs tasks in order on another thread. That thread ends whenever the queue is empty, so an idle
/// queue costs nothing and still works after a fork.
class TaskQueue {
 public:
  TaskQueue() = default;
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  ~TaskQueue() { wait(); }

  /// Queues `work`. The future gives what it returns or throws.
  std::shared_future<bool> push(std::function<bool()> work);
  /// Waits for the tasks that were pushed so far.
  void wait();

 private:
  struct Task {
    std::function<bool()> work;
    std::promise<bool> result;
  };

  void run_tasks();

  std::mutex mutex_;
  /// The unfinished tasks, of which the first is running.
  std::deque<Task> tasks_;
  std::shared_future<bool> last_;
};

}  // namespace plait::detail
