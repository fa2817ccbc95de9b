// Conversions to and from the type of sums, by the GPU's own instructions.
#pragma once

#include "conv/problem.hpp"
#include "primitives/cuda/pack.cuh"

namespace plait::detail::conv::cuda {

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

/// Two at the cost of one. `to` is aligned to both.
template <class T>
__device__ __forceinline__ void narrow_pair(SumOf<T> first, SumOf<T> second, T* to) {
  if constexpr (sizeof(T) == 2) {
    auto& both = *reinterpret_cast<uint32_t*>(to);
    if constexpr (std::is_same_v<T, Float16>) {
      asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(first), "f"(second));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(first), "f"(second));
    }
  } else {
    to[0] = first;
    to[1] = second;
  }
}

template <class Visit>
void visit_half_type(DType dtype, const Visit& visit) {
  dtype == DType::float16 ? visit(Float16{}) : visit(BFloat16{});
}

/// The types of the tensor cores, where a float stands for TF32.
template <class Visit>
void visit_tensor_type(DType dtype, const Visit& visit) {
  dtype == DType::float32 ? visit(float{}) : visit_half_type(dtype, visit);
}

}  // namespace plait::detail::conv::cuda
