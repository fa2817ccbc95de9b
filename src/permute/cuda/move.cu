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

int shared_bytes_for(const Operation& op, const TiledPlan& plan) {
  if (plan.resident_blocks == 0) return plan.shared_bytes;
  constexpr int margin = 2048;  // the system takes 1 kB of each block's share, and rounds up
  const int share = cuda::limits_of(op.device()).shared_bytes / plan.resident_blocks - margin;
  return clamped(share, plan.shared_bytes, TiledPlan::most_shared_bytes);
}

void launch_move(const Operation& op, const Problem& problem, const GpuPlan& plan) {
  visit_bits(problem.layout.to_size,
             [&]<class T>(T) { launch_plan<T, T>(op, problem, plan, Unchanged{}); });
}

}  // namespace plait::detail::permutation
