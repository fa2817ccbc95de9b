// Macros and small arithmetic functions that work in host code, SIMD files and CUDA kernels alike.
#pragma once

#include <cfloat>
#include <cstddef>
#include <cstdint>

#include "core/subjects.hpp"

// Always inlined, so that no copy built for AVX-512 can reach a baseline caller via the linker.
#ifdef __CUDACC__
#define PLAIT_INLINE __host__ __device__ __forceinline__
#else
#define PLAIT_INLINE inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define PLAIT_UNROLL _Pragma("unroll")
#define PLAIT_UNROLL_BY_8 _Pragma("unroll 8")
#else
#define PLAIT_UNROLL
#define PLAIT_UNROLL_BY_8
#endif

namespace plait::detail {

using std::int32_t;
using std::int64_t;
using std::size_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

template <class T>
PLAIT_INLINE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
PLAIT_INLINE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
PLAIT_INLINE constexpr T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}

template <class T>
PLAIT_INLINE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

/// Returns the number of bits that a value needs, which is 0 for 0.
PLAIT_INLINE int bit_length(uint64_t value) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<long long>(value));
#else
  return value == 0 ? 0 : 64 - __builtin_clzll(value);
#endif
}

PLAIT_INLINE int popcount(uint32_t word) {
#ifdef __CUDA_ARCH__
  return __popc(word);
#else
  return __builtin_popcount(word);
#endif
}

/// Returns the index of the lowest set bit of a word that is not 0.
PLAIT_INLINE int lowest_bit(uint32_t word) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(word)) - 1;
#else
  return __builtin_ctz(word);
#endif
}

/// Returns a mask of the lowest `bits` bits, for 0 to 63.
PLAIT_INLINE constexpr uint64_t low_bits(int bits) { return (uint64_t{1} << bits) - 1; }

PLAIT_INLINE bool product_overflows(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b) != 0;
#else
  return __builtin_mul_overflow(a, b, &a);
#endif
}

template <class T>
inline constexpr T largest_finite = sizeof(T) == 4 ? FLT_MAX : DBL_MAX;
template <class T>
inline constexpr T infinity = static_cast<T>(__builtin_huge_val());

/// A fused multiply-add, which rounds once.
PLAIT_INLINE float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
PLAIT_INLINE double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
PLAIT_INLINE float square_root(float a) { return __builtin_sqrtf(a); }
PLAIT_INLINE double square_root(double a) { return __builtin_sqrt(a); }

}  // namespace plait::detail
