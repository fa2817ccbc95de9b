// A plan for either device, and running it.
#pragma once

#include <memory>
#include <mutex>

#include "permute/cpu/plan.hpp"
#include "permute/cuda/tiled/plan.hpp"

namespace plait::detail {

/// The plan that was last used. It serves again while strides, alignment and device stay the same.
class PlanCache {
 public:
  struct Entry {
    permutation::Layout layout;
    std::variant<permutation::CpuPlan, permutation::GpuPlan> plan;
  };

  std::shared_ptr<const Entry> plan_for(const permutation::Layout& layout, Device device);

 private:
  std::mutex mutex_;
  std::shared_ptr<const Entry> last_;
};

}  // namespace plait::detail
