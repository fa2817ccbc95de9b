// The two kernels. Their steps are in gpu_steps.hpp.
#pragma once

#include "core/cuda/launch.cuh"
#include "permute/gpu_steps.hpp"
#include "permute/operators.hpp"

namespace plait::detail::permutation {

/// From sm_90 on, these kernels start and find their places while the kernel before them is ending
/// (programmatic dependent launch). They must call this before they touch global memory.
__device__ __forceinline__ void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Whether the code that the operation's GPU runs has that wait.
bool starts_early(const Operation& op);

/// What a block needs, or more, so that no more than the plan's resident_blocks fit.
int shared_bytes_for(const Operation& op, const TiledPlan& plan);

template <class Plan, class Map>
void launch_early(const Operation& op, void (*kernel)(Plan, const char*, char*, Map),
                  int64_t blocks, int shared_bytes, const Plan& plan, const Problem& problem,
                  const Map& map) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      dim3(blocks), dim3(plan.threads),        static_cast<size_t>(shared_bytes), op.stream(),
      &early,       starts_early(op) ? 1U : 0U};
  cuda::check(op.name(), cudaLaunchKernelEx(&config, kernel, plan, problem.from, problem.to, map));
}

/// A block owns one tile. Several blocks share a multiprocessor, so some load while others store.
template <class From, class To, Store Kind, class Map>
__global__ void __launch_bounds__(TiledPlan::most_threads)
    permute_tiles(const __grid_constant__ TiledPlan plan, const char* from, char* to, Map map) {
  extern __shared__ __align__(128) char tile_memory[];
  const int thread = static_cast<int>(threadIdx.x);
  locate_tile(plan, blockIdx.x, thread, tile_memory);
  __syncthreads();
  wait_for_earlier_kernels();
  load_tile<From>(plan, from, thread, tile_memory);
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
  store_tile<From, To, Kind>(plan, from, to, thread, tile_memory, map);
}

/// Consecutive threads own consecutive elements of the output.
template <class From, class To, class Map>
__global__ void __launch_bounds__(DirectPlan::threads)
    permute_directly(const __grid_constant__ DirectPlan plan, const char* from, char* to, Map map) {
  wait_for_earlier_kernels();
  // 2^31 blocks hold 2^40 elements, which is more than any GPU's memory.
  move_directly<From, To>(plan, from, to, blockIdx.x, static_cast<int>(threadIdx.x), map);
}

template <class From, class To, class Map>
void launch_plan(const Operation& op, const Problem& problem, const GpuPlan& any, const Map& map) {
  if (const auto* plan = std::get_if<DirectPlan>(&any)) {
    const int64_t blocks =
        ceil_div<int64_t>(plan->count, DirectPlan::threads * DirectPlan::per_thread);
    launch_early(op, permute_directly<From, To, Map>, blocks, 0, *plan, problem, map);
    return;
  }
  const auto& plan = std::get<TiledPlan>(any);
  auto* kernel = permute_tiles<From, To, Store::element, Map>;
  if constexpr (sizeof(To) < 16) {
    if (plan.store == Store::vector) kernel = permute_tiles<From, To, Store::vector, Map>;
  }
  if constexpr (sizeof(To) <= 4) {
    if (plan.store == Store::shifted) kernel = permute_tiles<From, To, Store::shifted, Map>;
  }
  launch_early(op, kernel, plan.tiles, shared_bytes_for(op, plan), plan, problem, map);
}

}  // namespace plait::detail::permutation
