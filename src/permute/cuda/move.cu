#include <atomic>

#include "permute/cuda/kernels.cuh"
#include "permute/cuda/launch.hpp"

namespace plait::detail::permutation {

bool starts_early(const Operation& op) {
  static std::vector<std::atomic<int>> versions(cuda_device_count());
  std::atomic<int>& version = versions.at(op.device().index());
  if (version == 0) {
    cudaFuncAttributes attributes{};
    cuda::check(op.name(),
                cudaFuncGetAttributes(&attributes, permute_directly<Bits<1>, Bits<1>, Unchanged>));
    version = attributes.ptxVersion;
  }
  return version >= 90;
}

void launch_move(const Operation& op, const Problem& problem, const GpuPlan& plan) {
  visit_bits(problem.layout.to_size,
             [&]<class T>(T) { launch_plan<T, T>(op, problem, plan, Unchanged{}); });
}

}  // namespace plait::detail::permutation
