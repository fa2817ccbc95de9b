// Wrappers of PTX for thread block clusters and for special bulk copies, for sm_90 and later. A
// launch without clusters has clusters of one block.
#pragma once

#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/ptx/async_copy.cuh"

namespace plait::detail::cuda {

/// Waits for every thread of the cluster, and makes their earlier writes visible.
__device__ __forceinline__ void cluster_sync() {
  PLAIT_FROM_SM90("barrier.cluster.arrive; barrier.cluster.wait;" :: : "memory");
}

/// Arrives at the barrier that has the same address in another block of the cluster.
__device__ __forceinline__ void arrive_in_block([[maybe_unused]] Mbarrier& barrier,
                                                [[maybe_unused]] uint32_t rank) {
  PLAIT_FROM_SM90(
      "{.reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      " mbarrier.arrive.shared::cluster.b64 _, [remote];}" ::"r"(shared_address(&barrier)),
      "r"(rank) : "memory");
}

#define PLAIT_STORE_IN_BLOCK(what, ...)                                  \
  PLAIT_FROM_SM90(                                                       \
      "{.reg .b32 to, barrier; mapa.shared::cluster.u32 to, %0, %2;"     \
      " mapa.shared::cluster.u32 barrier, %1, %2;"                       \
      " st.async.weak.shared::cluster.mbarrier::complete_tx::bytes" what \
      ", [barrier];}" ::"r"(shared_address(&to)),                        \
      "r"(shared_address(&barrier)), "r"(rank), __VA_ARGS__ : "memory")

/// Starts a store to what has the same address in another block of the cluster. Its bytes count
/// towards the phase of that block's barrier.
__device__ __forceinline__ void store_in_block([[maybe_unused]] uint32_t& to,
                                               [[maybe_unused]] uint32_t value,
                                               [[maybe_unused]] Mbarrier& barrier,
                                               [[maybe_unused]] uint32_t rank) {
  PLAIT_STORE_IN_BLOCK(".b32 [to], %3", "r"(value));
}
__device__ __forceinline__ void store_in_block([[maybe_unused]] Pack<float>& to,
                                               [[maybe_unused]] const Pack<float>& pack,
                                               [[maybe_unused]] Mbarrier& barrier,
                                               [[maybe_unused]] uint32_t rank) {
  PLAIT_STORE_IN_BLOCK(".v4.f32 [to], {%3, %4, %5, %6}", "f"(pack.values[0]), "f"(pack.values[1]),
                       "f"(pack.values[2]), "f"(pack.values[3]));
}
#undef PLAIT_STORE_IN_BLOCK

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
/// Does Mbarrier::copy in each of the `blocks`, a mask of ranks, with one read of global memory.
__device__ __forceinline__ void multicast(Mbarrier& barrier, uint32_t to, const void* from,
                                          uint32_t bytes, uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(shared_address(&barrier)), "h"(blocks)
      : "memory");
}

/// Does Mbarrier::copy for data that is read once, and so should be the first to leave the cache.
__device__ __forceinline__ void copy_once(Mbarrier& barrier, uint32_t to, const void* from,
                                          uint32_t bytes) {
  asm volatile(
      "{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;"
      " cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], policy;}" ::"r"(to),
      "l"(from), "r"(bytes), "r"(shared_address(&barrier))
      : "memory");
}
#endif

}  // namespace plait::detail::cuda
