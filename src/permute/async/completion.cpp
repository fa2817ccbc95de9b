// Waiting for an asynchronous permutation, through a CUDA event or the future of a CPU task.
#include "permute/async/completion.hpp"

#include <thread>

namespace plait {

void Completion::wait() const {
  if (state_->event) detail::cuda::wait_for("Completion", state_->event);
  if (state_->task.valid()) state_->task.get();
}

bool Completion::done() const {
  if (state_->event) return detail::cuda::has_happened("Completion", state_->event);
  return !state_->task.valid() ||
         state_->task.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

bool Completion::cancelled() const {
  if (state_->event) return false;
  return !state_->task.valid() || (done() && !state_->task.get());
}

void Completion::await_suspend(std::coroutine_handle<> caller) const {
  std::thread([self = *this, caller] {
    try {
      self.wait();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): await_resume throws it again
    }
    caller.resume();
  }).detach();
}

}  // namespace plait
