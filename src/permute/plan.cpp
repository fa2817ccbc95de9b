// Runs a checked permutation: finds or makes its plan, and hands that to the device.
#include "permute/plan.hpp"

#include "permute/cuda/launch.hpp"
#include "permute/permute.hpp"

namespace plait::detail {

using namespace permutation;

std::shared_ptr<const PlanCache::Entry> PlanCache::plan_for(const Layout& layout, Device device) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Entry>& last = last_[layout.disjoint ? 1 : 0];
  if (!last || last->layout != layout ||
      std::holds_alternative<CpuPlan>(last->plan) == device.is_cuda()) {
    last =
        std::make_shared<const Entry>(!device.is_cuda() ? Entry{layout, choose_cpu_plan(layout)}
                                      : layout.disjoint ? Entry{layout, choose_axpby_plan(layout)}
                                                        : Entry{layout, choose_gpu_plan(layout)});
  }
  return last;
}

void copy_unchecked(const Operation& op, const View& from, const View& to, UnaryOp unary,
                    const Factors& factors, PlanCache* cache) {
  if (to.size() == 0) return;
  static thread_local PlanCache latest;
  const Problem problem = problem_of(from, to, unary, factors.alpha, factors.beta);
  const auto entry = (cache != nullptr ? *cache : latest).plan_for(problem.layout, op.device());
#if PLAIT_HAS_CUDA
  if (const auto* plan = std::get_if<GpuPlan>(&entry->plan)) {
    (problem.transform.plain ? launch_move : launch_transform)(op, problem, *plan);
    return;
  }
  if (const auto* plan = std::get_if<AxpbyPlan>(&entry->plan))
    return launch_axpby(op, problem, *plan);
#endif
  run_on_cpu(op, problem, std::get<CpuPlan>(entry->plan));
}

}  // namespace plait::detail
