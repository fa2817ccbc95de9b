// The state that the copies of a Completion share.
#pragma once

#include <future>

#include "core/cuda/streams.hpp"
#include "plait/permute_plan.hpp"

namespace plait {

/// The GPU event or the CPU task to wait for. With neither, the call was cancelled before it
/// returned.
struct Completion::State {
  detail::cuda::Event event;
  /// The CPU task. Its result says whether it was launched, rather than cancelled.
  std::shared_future<bool> task;
};

}  // namespace plait
