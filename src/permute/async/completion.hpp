// What a Completion refers to.
#pragma once

#include <future>

#include "core/cuda/streams.hpp"
#include "plait/permute_plan.hpp"

namespace plait {

/// With neither member, the call was cancelled before it returned.
struct Completion::State {
  detail::cuda::Event event;
  /// CPU work, which gives whether it was launched.
  std::shared_future<bool> task;
};

}  // namespace plait
