// The cache of a permutation's plan, for either device.
#pragma once

#include <memory>
#include <mutex>

#include "permute/cpu/plan.hpp"
#include "permute/cuda/axpby/plan.hpp"

namespace plait::detail {

/// A cache of the plan that was last used. That serves again while the layout and the kind of
/// device stay the same. Disjoint layouts have their own place, so calls with and without a beta
/// may take turns.
class PlanCache {
 public:
  struct Entry {
    permutation::Layout layout;
    std::variant<permutation::CpuPlan, permutation::GpuPlan, permutation::AxpbyPlan> plan;
  };

  std::shared_ptr<const Entry> plan_for(const permutation::Layout& layout, Device device);

 private:
  std::mutex mutex_;
  std::shared_ptr<const Entry> last_[2];
};

}  // namespace plait::detail
