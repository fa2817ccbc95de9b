// The GPU's kernels for a permutation that only moves bits, built for each size of element.
#include "permute/cuda/kernels.cuh"
#include "permute/cuda/launch.hpp"

namespace plait::detail::permutation {

void launch_move(const Operation& op, const Problem& problem, const GpuPlan& plan) {
  const Layout& layout = problem.layout;
  if (problem.from == nullptr && layout.rank == 1 && layout.axes[0].to == 1) {
    const auto bytes = static_cast<size_t>(layout.count() * layout.to_size);
    return cuda::check(op.name(), cudaMemsetAsync(problem.to, 0, bytes, op.stream()));
  }
  visit_bits(layout.to_size,
             [&]<class T>(T) { launch_plan<T, T>(op, problem, plan, Unchanged{}); });
}

}  // namespace plait::detail::permutation
