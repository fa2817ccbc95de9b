// Runs a checked permutation: finds or makes its plan, and hands that to the device.
#include "permute/plan.hpp"

#include "permute/cuda/launch.hpp"
#include "permute/permute.hpp"

namespace plait::detail {

using namespace permutation;

std::shared_ptr<const PlanCache::Entry> PlanCache::plan_for(const Layout& layout, Device device) {
  const std::scoped_lock lock(mutex_);
  if (!last_ || last_->layout != layout ||
      std::holds_alternative<GpuPlan>(last_->plan) != device.is_cuda()) {
    last_ =
        std::make_shared<const Entry>(device.is_cuda() ? Entry{layout, choose_gpu_plan(layout)}
                                                       : Entry{layout, choose_cpu_plan(layout)});
  }
  return last_;
}

void copy_unchecked(const Operation& op, const View& from, const View& to, UnaryOp unary,
                    std::complex<double> alpha, PlanCache* cache) {
  if (to.size() == 0) return;
  static thread_local PlanCache latest;
  const Problem problem = problem_of(from, to, unary, alpha);
  const auto entry = (cache != nullptr ? *cache : latest).plan_for(problem.layout, op.device());
#if PLAIT_HAS_CUDA
  if (const auto* plan = std::get_if<GpuPlan>(&entry->plan)) {
    (problem.transform.plain ? launch_move : launch_transform)(op, problem, *plan);
    return;
  }
#endif
  run_on_cpu(op, problem, std::get<CpuPlan>(entry->plan));
}

}  // namespace plait::detail
