// Finds out which architecture's code a GPU runs, from the attributes of an empty probe kernel.
#include <atomic>
#include <vector>

#include "core/cuda/launch.cuh"
#include "core/cuda/target.hpp"

namespace plait::detail::cuda {
namespace {

// Each kind of target gives the probe another launch bound, which the host can read.
enum ProbeBound : uint8_t { sm80_bound = 32, sm90_bound = 64, sm90a_bound = 96 };

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
__global__ void __launch_bounds__(sm90a_bound) target_probe() {}
#elif __CUDA_ARCH__ >= 900
__global__ void __launch_bounds__(sm90_bound) target_probe() {}
#else
__global__ void __launch_bounds__(sm80_bound) target_probe() {}
#endif

int probe_bound(const Operation& op) {
  static std::vector<std::atomic<int>> bounds(cuda_device_count());
  std::atomic<int>& bound = bounds.at(op.device().index());
  if (bound == 0) {
    cudaFuncAttributes attributes{};
    check(op.name(), cudaFuncGetAttributes(&attributes, target_probe));
    bound = attributes.maxThreadsPerBlock;
  }
  return bound;
}

}  // namespace

bool has_pdl(const Operation& op) { return probe_bound(op) >= sm90_bound; }

bool has_wgmma(const Operation& op) {
  return probe_bound(op) == sm90a_bound &&
         limits_of(op.device()).shared_bytes >= hopper_shared_bytes;
}

}  // namespace plait::detail::cuda
