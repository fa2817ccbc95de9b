// Asynchronous calls on the CPU.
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

  /// Gives what `work` returns or throws.
  std::shared_future<bool> push(std::function<bool()> work);
  /// Waits for the tasks that were pushed so far.
  void wait();

 private:
  struct Task {
    std::function<bool()> work;
    std::promise<bool> result;
  };

  void drain();

  std::mutex mutex_;
  /// The first is running.
  std::deque<Task> tasks_;
  std::shared_future<bool> last_;
};

}  // namespace plait::detail
