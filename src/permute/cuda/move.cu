// The GPU's kernels for a permutation that only moves bits, built for each size of element.
#include "permute/cuda/kernels.cuh"
#include "permute/cuda/launch.hpp"

namespace plait::detail::permutation {

void launch_move(const Operation& op, const Problem& problem, const GpuPlan& plan) {
  visit_bits(problem.layout.to_size,
             [&]<class T>(T) { launch_plan<T, T>(op, problem, plan, Unchanged{}); });
}

}  // namespace plait::detail::permutation
