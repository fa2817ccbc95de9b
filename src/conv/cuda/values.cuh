// Conversions to and from the type of sums, by the GPU's own instructions.
#pragma once

#include "conv/problem.hpp"

namespace plait::detail::cuda {

template <class T>
__device__ __forceinline__ SumOf<T> widen(T value) {
  if constexpr (std::is_same_v<T, Float16>) {
    float wide = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  } else {
    return value;
  }
}

template <class T>
__device__ __forceinline__ T narrow(SumOf<T> value) {
  T result{};
  if constexpr (std::is_same_v<T, Float16>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  } else {
    result = value;
  }
  return result;
}

/// Values that move in one access.
template <class T, int Count>
struct alignas(lesser<size_t>(sizeof(T) * Count, 16)) Pack {
  T values[Count];

  __device__ static Pack at(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  __device__ void store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }
};

inline bool is_aligned(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
}

}  // namespace plait::detail::cuda
