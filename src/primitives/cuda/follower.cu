#include <atomic>
#include <vector>

#include "primitives/cuda/follower.cuh"

namespace plait::detail::cuda {
namespace {

/// Compiled for the same targets as every other kernel.
__global__ void witness_kernel() {}

}  // namespace

bool can_follow(const Operation& op) {
  static std::vector<std::atomic<int>> versions(cuda_device_count());
  std::atomic<int>& version = versions.at(op.device().index());
  if (version == 0) {
    cudaFuncAttributes attributes{};
    check(op.name(), cudaFuncGetAttributes(&attributes, witness_kernel));
    version = attributes.ptxVersion;
  }
  return version >= 90;
}

}  // namespace plait::detail::cuda
