// Grids of any size, and a second kernel that starts while the first is ending.
#pragma once

#include "core/cuda/launch.cuh"

namespace plait::detail::cuda {

/// At least `count` threads, and at least one block.
inline Grid grid_for(int64_t count, int threads) {
  const int64_t blocks = greater<int64_t>(1, ceil_div<int64_t>(count, threads));
  const int64_t layers = ceil_div(blocks, Grid::most_blocks);
  return {.blocks = ceil_div(blocks, layers), .threads = threads, .layers = layers};
}

/// The thread's number in such a grid. `backwards` numbers the blocks from the last.
__device__ __forceinline__ int64_t global_thread(bool backwards = false) {
  const unsigned x = backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  return (int64_t{blockIdx.y} * gridDim.x + x) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ void let_follower_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A follower calls it before it reads or overwrites what the kernel before it touches.
__device__ __forceinline__ void wait_for_leader() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Code for an architecture before sm_90 cannot wait, so it is launched in the usual way.
template <class... Parameters, class... Arguments>
void launch_follower(const Operation& op, void (*kernel)(Parameters...), const Grid& grid,
                     const Arguments&... arguments) {
  thread_local int known_device = -1;
  thread_local bool can_wait = false;
  if (known_device != op.device().index()) {
    cudaFuncAttributes attributes;
    check(op.name(), cudaFuncGetAttributes(&attributes, kernel));
    can_wait = attributes.ptxVersion >= 90;
    known_device = op.device().index();
  }
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(grid.blocks, grid.layers),
                                  dim3(grid.threads),
                                  0,
                                  op.stream(),
                                  &early,
                                  can_wait ? 1U : 0U};
  check(op.name(), cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace plait::detail::cuda
