// The GPU's axpby kernels, B = alpha * op(A) + beta * B. In the tiled ones a block owns a tile,
// less what that shares with earlier tiles. In the direct one a thread owns a few elements. What a
// thread does between barriers is in kernels.hpp and unaligned.hpp.
#include "permute/cuda/apply.cuh"
#include "permute/cuda/axpby/unaligned.hpp"
#include "permute/cuda/kernels.cuh"
#include "permute/cuda/launch.hpp"

namespace plait::detail::permutation {
namespace {

struct ApplyOnGpu {
  template <class T, int Width>
  PLAIT_INLINE void operator()([[maybe_unused]] UnaryOp op,
                               [[maybe_unused]] T (&values)[Width]) const {
#ifdef __CUDA_ARCH__
    apply_to_all(op, values);
#endif
  }
};

template <class To, int Width, class Map>
__global__ void __launch_bounds__(TiledPlan::max_threads)
    axpby_tiles(const __grid_constant__ DisjointPlan plan, const char* from, int from_size,
                char* to, Map map) {
  extern __shared__ __align__(128) char tile_memory[];
  const int thread = static_cast<int>(threadIdx.x);
  locate_disjoint_tile(plan, blockIdx.x, thread, tile_memory);
  __syncthreads();
  wait_for_earlier_kernels();
  load_tile_of(from_size, plan.tiled, from, thread, tile_memory);
  if (map.accumulates) {
    prefetch_output(plan, sizeof(To), to, thread, tile_memory,
                    [](const char* address) { cuda::prefetch_line(address); });
  }
  cuda::cp_async_wait_all();
  __syncthreads();
  update_tile<To, Width>(plan, from, to, thread, tile_memory, map);
}

template <int FromSize, class To, class Map>
__global__ void __launch_bounds__(UnalignedPlan::max_threads, 5)
    axpby_unaligned_tiles(const __grid_constant__ DisjointRunsPlan plan, const char* from, char* to,
                          Map map) {
  char* shared = dynamic_shared_memory();
  const int thread = static_cast<int>(threadIdx.x);
  const UnalignedOrigin origin = origin_of(plan.unaligned, blockIdx.x);
  const OwnedRuns owned(plan.unaligned, blockIdx.x);
  locate_runs(plan.unaligned, origin, to, thread, shared);
  load_unaligned_tile<FromSize>(plan.unaligned, origin, from, shared, [&] {
    if (!map.accumulates) return;
    prefetch_runs(plan, owned, thread, shared,
                  [](const char* address) { cuda::prefetch_line(address); });
  });
  update_runs<FromSize, To>(plan, owned, thread, shared, map);
}

template <class To, class Map>
__global__ void __launch_bounds__(DirectPlan::threads)
    axpby_directly(const __grid_constant__ DirectPlan plan, const char* from, char* to, Map map) {
  wait_for_earlier_kernels();
  // 2^31 blocks hold 2^41 elements, which is more than any GPU's memory.
  update_directly<To>(plan, from, to, blockIdx.x, static_cast<int>(threadIdx.x), map);
}

template <class To, class T>
void launch_typed(const Operation& op, const Problem& problem, const AxpbyPlan& any) {
  using Map = AxpbyMap<To, T, ApplyOnGpu>;
  const Map map(problem.transform);
  if (const auto* plan = std::get_if<DirectPlan>(&any)) {
    const int64_t blocks = ceil_div<int64_t>(plan->count, DirectPlan::threads * updates_per_thread);
    cuda::launch_pdl(op, axpby_directly<To, Map>, {blocks, DirectPlan::threads}, *plan,
                     problem.from, problem.to, map);
    return;
  }
  if (const auto* plan = std::get_if<DisjointRunsPlan>(&any)) {
    const UnalignedPlan& tiles = plan->unaligned;
    visit_bits(problem.layout.from_size, [&]<class From>(From) {
      // A narrower output is computed in double only for an input of 8 bytes, which has no plan.
      constexpr bool is_possible = !is_double<T> || sizeof(To) >= sizeof(T);
      if constexpr (is_possible && has_unaligned_axpby(sizeof(From), sizeof(To))) {
        cuda::launch_pdl(op, axpby_unaligned_tiles<sizeof(From), To, Map>,
                         {tiles.tiles, tiles.threads, static_cast<size_t>(tiles.shared_bytes)},
                         *plan, problem.from, problem.to, map);
      }
    });
    return;
  }
  const auto& plan = std::get<DisjointPlan>(any);
  auto* kernel = axpby_tiles<To, 1, Map>;
  if constexpr (has_vector_axpby(sizeof(T), sizeof(To))) {
    if (plan.tiled.store == Store::vector)
      kernel = axpby_tiles<To, width_of(Store::vector, sizeof(To)), Map>;
  }
  const auto shared_bytes = static_cast<size_t>(shared_bytes_of(plan));
  cuda::launch_pdl(op, kernel, {plan.tiled.tiles, plan.tiled.threads, shared_bytes}, plan,
                   problem.from, problem.layout.from_size, problem.to, map);
}

}  // namespace

void launch_axpby(const Operation& op, const Problem& problem, const AxpbyPlan& plan) {
  visit_output(problem.transform,
               [&]<class To, class T>(To, T) { launch_typed<To, T>(op, problem, plan); });
}

}  // namespace plait::detail::permutation
