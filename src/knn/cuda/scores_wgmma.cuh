// The filter's GEMM by wgmma, for sm_90a. For any other target the kernel is empty.
//
// Each of a block's two warpgroups keeps 128 queries in registers. One thread streams reference
// tiles into a ring buffer in shared memory. While one warpgroup runs its epilogue, the other has
// the tensor cores.
#pragma once

#include "knn/cuda/score_epilogues.cuh"
#include "primitives/cuda/ptx/async_copy.cuh"
#include "primitives/cuda/ptx/mma.cuh"

namespace plait::detail::neighbors::cuda {

inline constexpr int resident_threads = 256;
inline constexpr int ring_slots = 8;

template <int Steps>
inline constexpr int resident_blocks = Steps <= 4 ? 2 : 1;

template <int Steps>
struct RingSlot {
  uint4 fragments[Steps][4 * warp_size];
  float2 half_norms[score_tile / 2];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// Starts one step of 64 queries by 64 references.
template <bool Accumulate>
__device__ __forceinline__ void start_product(float (&sums)[8][4], const uint4& queries,
                                              uint32_t references) {
  // Unswizzled 8 x 8 matrices lie 128 bytes apart along the columns and 256 along the rows.
  const uint64_t descriptor = uint64_t{256 >> 4} << 32 | (128 >> 4 << 16 | references >> 4);
#define PLAIT_FOUR(n) "+f"(sums[n][0]), "+f"(sums[n][1]), "+f"(sums[n][2]), "+f"(sums[n][3])
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,"
      "%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, "
      "{%32,%33,%34,%35}, %36, %37, 1, 1, 0;"
      : PLAIT_FOUR(0), PLAIT_FOUR(1), PLAIT_FOUR(2), PLAIT_FOUR(3), PLAIT_FOUR(4), PLAIT_FOUR(5),
        PLAIT_FOUR(6), PLAIT_FOUR(7)
      : "r"(queries.x), "r"(queries.y), "r"(queries.z), "r"(queries.w), "l"(descriptor),
        "n"(Accumulate ? 1 : 0));
#undef PLAIT_FOUR
}

template <int Steps>
__device__ __forceinline__ void multiply_tile(Accumulators<2>& sums,
                                              const uint4 (&queries)[Steps][2],
                                              const RingSlot<Steps>& slot) {
  const uint32_t references = shared_address(slot.fragments) & 0x3FFFF;
  wgmma_fence();
  start_product<false>(sums[0], queries[0][0], references);
  start_product<false>(sums[1], queries[0][1], references);
#pragma unroll
  for (int step = 1; step < Steps; ++step) {
    start_product<true>(sums[0], queries[step][0], references + step * sizeof slot.fragments[0]);
    start_product<true>(sums[1], queries[step][1], references + step * sizeof slot.fragments[0]);
  }
  wgmma_commit();
}

__device__ __forceinline__ void await_products(Accumulators<2>& sums) {
  wgmma_wait<0>();
#pragma unroll
  for (int i = 0; i < 64; ++i) settle(sums[i / 32][i / 4 % 8][i % 4]);
}

#endif

template <class Epilogue, int Steps>
__global__ void __launch_bounds__(resident_threads, resident_blocks<Steps>)
    score_wgmma_kernel(const ScoreOperands operands, Sweep sweep,
                       const __grid_constant__ typename Epilogue::Output output) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  constexpr int warps = resident_threads / warp_size;
  // A slot is refilled this many tiles after its use, by when the other warps have left it too.
  constexpr unsigned lag = 3;
  extern __shared__ __align__(128) char ring_memory[];
  __shared__ Mbarrier filled[ring_slots], emptied[ring_slots];
  auto* ring = reinterpret_cast<RingSlot<Steps>*>(ring_memory);
  const int first = static_cast<int>(blockIdx.y) * sweep.tiles;
  const unsigned count = min(sweep.tiles, sweep.end - first);
  const auto fetch = [&](unsigned i) {
    RingSlot<Steps>& slot = ring[i % ring_slots];
    Mbarrier& barrier = filled[i % ring_slots];
    const int64_t tile = first + i;
    barrier.arrive_expecting(sizeof slot);
    barrier.copy(shared_address(slot.fragments),
                 static_cast<const char*>(operands.references) + tile * sizeof slot.fragments,
                 sizeof slot.fragments);
    barrier.copy(shared_address(slot.half_norms), operands.half_norms + tile * score_tile,
                 sizeof slot.half_norms);
  };
  if (thread_id() == 0) {
    for (int slot = 0; slot < ring_slots; ++slot) {
      filled[slot].initialise(1);
      emptied[slot].initialise(warps);
    }
    fence_proxy_async();
#pragma unroll 1
    for (unsigned i = 0; i < min(count, ring_slots - lag); ++i) fetch(i);
  }

  const int64_t pair = int64_t{blockIdx.x} * warps + warp_id();
  const auto* from = static_cast<const uint4*>(operands.queries) +
                     (pair / 2 * Steps * 4 + pair % 2 * 2) * warp_size + lane_id();
  uint4 queries[Steps][2];
#pragma unroll
  for (int i = 0; i < 2 * Steps; ++i) queries[i / 2][i % 2] = from[(i / 2 * 4 + i % 2) * warp_size];
  Epilogue epilogue(output, pair * 32);
  __syncthreads();

  Accumulators<2> sums = {};
  for (unsigned i = 0; i < count; ++i) {
    const RingSlot<Steps>& slot = ring[i % ring_slots];
    filled[i % ring_slots].await(i / ring_slots);
    multiply_tile(sums, queries, slot);
    if (const unsigned next = i + ring_slots - lag; thread_id() == 0 && next < count) {
      if (i >= lag) emptied[next % ring_slots].await(next / ring_slots - 1);
      fetch(next);
    }
    __syncwarp();
    await_products(sums);
    add_norms<Epilogue>(sums, slot.half_norms);
    __syncwarp();
    if (lane_id() == 0) emptied[i % ring_slots].arrive();
    epilogue.take(sums, first + static_cast<int>(i));
  }
  epilogue.flush();
#endif
}

}  // namespace plait::detail::neighbors::cuda
