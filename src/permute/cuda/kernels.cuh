// The GPU's permutation kernels: a tiled transpose through shared memory, one for unaligned rows,
// and a direct copy. In the first two a block owns a tile. In the third a thread owns a few
// elements. What a thread does between barriers is in each one's kernels.hpp.
#pragma once

#include "permute/cuda/choose_plan.hpp"
#include "permute/cuda/direct/kernels.hpp"
#include "permute/cuda/tiled/kernels.hpp"
#include "permute/cuda/unaligned/kernels.hpp"
#include "permute/operators.hpp"
#include "primitives/cuda/ptx/pdl.cuh"

namespace plait::detail::permutation {

/// The wait of a programmatic dependent launch. These kernels compute their offsets while the
/// kernel before them is ending, and call this before they touch global memory.
__device__ __forceinline__ void wait_for_earlier_kernels() {
  cuda::pdl_launch_dependents();
  cuda::pdl_wait();
}

/// Returns the block's shared memory. The shuffle hides its address from the compiler, which would
/// otherwise derive that again within each loop.
__device__ __forceinline__ char* dynamic_shared_memory() {
  extern __shared__ __align__(128) char tile_memory[];
  const uint32_t address = __shfl_sync(~0U, cuda::shared_address(tile_memory), 0);
  return static_cast<char*>(__cvta_shared_to_generic(address));
}

/// The tiled transpose. A block owns one tile. Several blocks share a multiprocessor, so some load
/// while others store.
template <class From, class To, Store Kind, class Map>
__global__ void __launch_bounds__(TiledPlan::max_threads)
    permute_tiles(const __grid_constant__ TiledPlan plan, const char* from, char* to, Map map) {
  extern __shared__ __align__(128) char tile_memory[];
  const int thread = static_cast<int>(threadIdx.x);
  locate_tile(plan, blockIdx.x, thread, tile_memory);
  __syncthreads();
  wait_for_earlier_kernels();
  load_tile<From>(plan, from, thread, tile_memory);
  cuda::cp_async_wait_all();
  __syncthreads();
  store_tile<From, To, Kind>(plan, from, to, thread, tile_memory, map);
}

/// Brings an unaligned tile to shared memory, in the output's order. It calls meanwhile() once the
/// loads have started.
template <int Size, class Meanwhile>
__device__ __forceinline__ void load_unaligned_tile(const UnalignedPlan& plan,
                                                    const UnalignedOrigin& origin, const char* from,
                                                    char* shared, const Meanwhile& meanwhile) {
  const int thread = static_cast<int>(threadIdx.x);
  const bool near_end =
      __syncthreads_or(locate_rows<Size>(plan, origin, from, thread, shared)) != 0;
  wait_for_earlier_kernels();
  if constexpr (Size < 4) {
    stage_rows(plan, from, near_end, thread, shared);
  } else {
    load_rows<Size>(plan, from, thread, shared);
  }
  meanwhile();
  cuda::cp_async_wait_all();
  __syncthreads();
  if constexpr (Size < 4) {
    arrange_rows<Size>(plan, thread, shared);
    __syncthreads();
  }
}

/// The tiled transpose for rows that begin at any address. A block owns one tile.
template <class T, class Map>
__global__ void __launch_bounds__(UnalignedPlan::max_threads, 5)
    permute_unaligned_tiles(const __grid_constant__ UnalignedPlan plan, const char* from, char* to,
                            Map map) {
  char* shared = dynamic_shared_memory();
  const int thread = static_cast<int>(threadIdx.x);
  const UnalignedOrigin origin = origin_of(plan, blockIdx.x);
  load_unaligned_tile<sizeof(T)>(plan, origin, from, shared,
                                 [&] { locate_runs(plan, origin, to, thread, shared); });
  store_runs<T>(plan, origin, thread, shared, map);
}

/// The direct copy. Consecutive threads own consecutive elements of the output.
template <class From, class To, class Map>
__global__ void __launch_bounds__(DirectPlan::threads)
    permute_directly(const __grid_constant__ DirectPlan plan, const char* from, char* to, Map map) {
  wait_for_earlier_kernels();
  // 2^31 blocks hold 2^40 elements, which is more than any GPU's memory.
  move_directly<From, To>(plan, from, to, blockIdx.x, static_cast<int>(threadIdx.x), map);
}

/// Returns the shared memory to ask for: what a block needs, or more, so that at most the plan's
/// `resident_blocks` fit a multiprocessor.
inline int shared_bytes_for(const Operation& op, const TiledPlan& plan) {
  if (plan.resident_blocks == 0) return plan.shared_bytes;
  constexpr int margin = 2048;  // the system takes 1 kB of each block's share, and rounds up
  const int share = cuda::limits_of(op.device()).shared_bytes / plan.resident_blocks - margin;
  return clamp(share, plan.shared_bytes, max_shared_bytes);
}

/// Launches the kernel that a plan is for. `map` is applied to the elements on their way.
template <class From, class To, class Map>
void launch_plan(const Operation& op, const Problem& problem, const GpuPlan& any, const Map& map) {
  const auto launch = [&](auto kernel, const auto& plan, int64_t blocks, size_t shared_bytes) {
    cuda::launch_pdl(op, kernel, {blocks, plan.threads, shared_bytes}, plan, problem.from,
                     problem.to, map);
  };
  if (const auto* plan = std::get_if<DirectPlan>(&any)) {
    const int64_t blocks =
        ceil_div<int64_t>(plan->count, DirectPlan::threads * DirectPlan::per_thread);
    return launch(permute_directly<From, To, Map>, *plan, blocks, 0);
  }
  if constexpr (has_unaligned_kernel(sizeof(From), sizeof(To))) {
    if (const auto* plan = std::get_if<UnalignedPlan>(&any)) {
      return launch(permute_unaligned_tiles<From, Map>, *plan, plan->tiles, plan->shared_bytes);
    }
  }
  const auto& plan = std::get<TiledPlan>(any);
  auto* kernel = permute_tiles<From, To, Store::element, Map>;
  if constexpr (sizeof(To) < 16) {
    if (plan.store == Store::vector) kernel = permute_tiles<From, To, Store::vector, Map>;
  }
  if constexpr (sizeof(To) <= 4) {
    if (plan.store == Store::shifted) kernel = permute_tiles<From, To, Store::shifted, Map>;
  }
  launch(kernel, plan, plan.tiles, shared_bytes_for(op, plan));
}

}  // namespace plait::detail::permutation
