// A persistent, warp-specialized implicit GEMM for sm_90a, in 16 bits.
//
// A multiprocessor has one block. Alone, or in a cluster of two (see Division), it takes one unit
// of work after another: one or two tiles, and a block of columns. Its warps meet only at barriers.
// A scheduler runs ahead and lists the steps, other producers copy their weights and gather their
// rows into a pipeline of stages, and two consumer warpgroups multiply them.
#pragma once

#include "conv/cuda/warp_specialized_consumer.cuh"
#include "conv/cuda/warp_specialized_producers.cuh"
#include "primitives/cuda/ptx/pdl.cuh"

#if __CUDA_ARCH__ >= 900
#define PLAIT_CLUSTER_OF(blocks) __cluster_dims__(blocks, 1, 1)
#else
#define PLAIT_CLUSTER_OF(blocks)
#endif

namespace plait::detail::conv::cuda {

template <class T, class Pipe>
__device__ __forceinline__ void take_roles(const ImplicitGemmParams& params) {
  extern __shared__ __align__(1024) char pipeline_memory[];
  auto& pipe = *reinterpret_cast<Pipe*>(pipeline_memory);
  pipe.initialise();
  fence_proxy_async();
  Pipe::blocks > 1 ? cluster_sync() : __syncthreads();
  pdl_wait();
  const int warp = __shfl_sync(all_lanes, warp_id(), 0);
  if (const int producer = warp - consumers * warpgroup_warps; producer < 0) {
    if constexpr (Pipe::trades_registers) PLAIT_ON_SM90A("setmaxnreg.inc.sync.aligned.u32 176;");
    Consumer<T, Pipe>(params, pipe, warp / warpgroup_warps).run();
  } else {
    if constexpr (Pipe::trades_registers) PLAIT_ON_SM90A("setmaxnreg.dec.sync.aligned.u32 80;");
    if (producer < Pipe::gatherers) {
      gather_rows(params, pipe, producer);
    } else if (producer == Pipe::gatherers) {
      copy_weights(params, pipe);
    } else if (producer == Pipe::gatherers + 1) {
      Scheduler<Pipe>(params, pipe).run();
    }
  }
  // No block leaves while copies or arrivals are on their way to it.
  __syncwarp();
  Pipe::blocks > 1 ? cluster_sync() : __syncthreads();
}

template <class T, class Pipe>
__global__ void __launch_bounds__(Pipe::threads, 1)
    warp_specialized_kernel(const __grid_constant__ ImplicitGemmParams params) {
  take_roles<T, Pipe>(params);
}

template <class T, class Pipe>
__global__ void PLAIT_CLUSTER_OF(Pipe::blocks) __launch_bounds__(Pipe::threads, 1)
    warp_specialized_cluster_kernel(const __grid_constant__ ImplicitGemmParams params) {
  take_roles<T, Pipe>(params);
}

template <Division How, int Width, int ChunkBytes>
void launch_warp_specialized(const Operation& op, const PackedGemm& product) {
  using Pipe = WarpSpecializedShared<How, Width, ChunkBytes>;
  const ImplicitGemmOperands operands(op, product, Width, ChunkBytes);
  const int64_t units = ceil_div<int64_t>(product.tiles.tiles(), Pipe::unit_tiles) *
                        product.channels.groups * operands.params.columns;
  const int room = max(limits_of(op.device()).multiprocessors / Pipe::blocks, 1);
  const Grid grid{min<int64_t>(units, room) * Pipe::blocks, Pipe::threads,
                  shared_size<Pipe, hopper_shared_bytes>()};
  visit_half_type(product.dtype, [&]<class T>(T) {
    if constexpr (Pipe::blocks > 1) {
      launch_pdl(op, warp_specialized_cluster_kernel<T, Pipe>, grid, operands.params);
    } else {
      launch_pdl(op, warp_specialized_kernel<T, Pipe>, grid, operands.params);
    }
  });
}

/// Launches blocks of the weights' own width, or of 128 columns if they are wider.
template <Division How>
void launch_warp_specialized(const Operation& op, const PackedGemm& product) {
  const int width = product.layout.width;
  const bool is_long = product.layout.chunk_bytes == 128;
  if (width == 64) {
    launch_warp_specialized<How, 64, 128>(op, product);
  } else if (width == 96) {
    is_long ? launch_warp_specialized<How, 96, 128>(op, product)
            : launch_warp_specialized<How, 96, 64>(op, product);
  } else {
    is_long ? launch_warp_specialized<How, 128, 128>(op, product)
            : launch_warp_specialized<How, 128, 64>(op, product);
  }
}

}  // namespace plait::detail::conv::cuda
