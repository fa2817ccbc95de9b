// Wrappers of PTX for tensor cores: ldmatrix and mma.sync for sm_80 and later, and the fences of
// wgmma for sm_90a.
#pragma once

#include <type_traits>

#include "core/half.hpp"

/// Emits inline assembly for sm_90a, and nothing for other targets.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define PLAIT_ON_SM90A(...) asm volatile(__VA_ARGS__)
#else
#define PLAIT_ON_SM90A(...)
#endif

namespace plait::detail::cuda {

/// Loads four 8 x 8 matrices of 16-bit values. Each lane gives the shared address of one row.
template <bool Transposed>
__device__ __forceinline__ void ldmatrix(uint32_t (&to)[4], uint32_t address) {
#define PLAIT_LDMATRIX(how)                                                           \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                   \
               : "r"(address)                                                         \
               : "memory")
  if constexpr (Transposed) {
    PLAIT_LDMATRIX(".trans");
  } else {
    PLAIT_LDMATRIX("");
  }
#undef PLAIT_LDMATRIX
}

/// One warp's mma.sync: adds a product of 16 rows by 8 columns, over 32 bytes of the K dimension,
/// to `sums`. A float is multiplied as TF32.
template <class T>
__device__ __forceinline__ void mma(float* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define PLAIT_MMA(shape, type)                                     \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type      \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, Float16>) {
    PLAIT_MMA("m16n8k16", "f16");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    PLAIT_MMA("m16n8k16", "bf16");
  } else {
    PLAIT_MMA("m16n8k8", "tf32");
  }
#undef PLAIT_MMA
}

/// The fence that must separate other uses of registers from the wgmmas that take them.
__device__ __forceinline__ void wgmma_fence() {
  PLAIT_ON_SM90A("wgmma.fence.sync.aligned;" :: : "memory");
}

/// Commits the warpgroup's wgmmas since the last commit as one group.
__device__ __forceinline__ void wgmma_commit() {
  PLAIT_ON_SM90A("wgmma.commit_group.sync.aligned;" :: : "memory");
}

/// Waits for all but the last `Pending` groups.
template <int Pending>
__device__ __forceinline__ void wgmma_wait() {
  PLAIT_ON_SM90A("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// A compiler barrier for one accumulator. It keeps a read from moving above the wait before it.
__device__ __forceinline__ void settle(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

}  // namespace plait::detail::cuda
