// Grids that may have more blocks than CUDA allows along one axis.
#pragma once

#include "primitives/cuda/ptx/pdl.cuh"

namespace plait::detail::sparse_ops::cuda {

/// Returns a grid of at least `count` threads, and of at least one block.
inline Grid grid_for(int64_t count, int threads) {
  const int64_t blocks = max<int64_t>(1, ceil_div<int64_t>(count, threads));
  const int64_t layers = ceil_div(blocks, Grid::max_blocks);
  return {.blocks = ceil_div(blocks, layers), .threads = threads, .layers = layers};
}

/// The thread's number in such a grid. `backwards` numbers the blocks from the last.
__device__ __forceinline__ int64_t global_thread(bool backwards = false) {
  const unsigned x = backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  return (int64_t{blockIdx.y} * gridDim.x + x) * blockDim.x + threadIdx.x;
}

}  // namespace plait::detail::sparse_ops::cuda
