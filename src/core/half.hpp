// The 16-bit floating types, with the same conversions on every device.
#pragma once

#include <cstring>
#include <type_traits>

#include "core/portable.hpp"

namespace plait::detail {

/// Reinterprets a value's bits as another type, like std::bit_cast but also in device code.
template <class To, class From>
PLAIT_INLINE To same_bits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

/// An IEEE 754 half-precision number.
struct Float16 {
  uint16_t bits;

  Float16() = default;
  /// Rounds to nearest, ties to even.
  PLAIT_INLINE explicit Float16(float value) {
    const auto word = same_bits<uint32_t>(value);
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    uint32_t result = 0;
    if (magnitude > 0x7F800000U) {
      result = 0x7E00U;
    } else if (magnitude < 0x38800000U) {
      // Subnormal. Floats near 0.5 are 2^-24 apart, as subnormals are, so the sum rounds for us.
      result = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5F) & 0x7FFU;
    } else {
      const uint32_t rounded = magnitude + 0xFFFU + (magnitude >> 13 & 1U);
      result = min((rounded >> 13) - (112U << 10), 0x7C00U);
    }
    bits = static_cast<uint16_t>(result | (word >> 16 & 0x8000U));
  }

  PLAIT_INLINE operator float() const {
    const uint32_t shifted = (bits & 0x7FFFU) << 13;
    const float magnitude = shifted >= 0x7C00U << 13 ? same_bits<float>(shifted | 0x7F800000U)
                                                     : same_bits<float>(shifted) * 0x1p112F;
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
};

/// A bfloat16 number: the upper 16 bits of a float.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  /// Rounds to nearest, ties to even.
  PLAIT_INLINE explicit BFloat16(float value) {
    const auto word = same_bits<uint32_t>(value);
    const bool is_nan = (word & 0x7FFFFFFFU) > 0x7F800000U;
    bits = static_cast<uint16_t>(is_nan ? 0x7FC0U : (word + 0x7FFFU + (word >> 16 & 1U)) >> 16);
  }

  PLAIT_INLINE operator float() const { return same_bits<float>(uint32_t{bits} << 16); }
};

#ifdef __CUDACC__

// The same conversions by the GPU's own instructions, for kernels that convert every value. They
// differ from those above only in which NaN they give.

/// A 16-bit value as a float. Any other value stays as it is.
template <class T>
__device__ __forceinline__ auto upcast(T value) {
  if constexpr (std::is_same_v<T, Float16>) {
    float wide = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return static_cast<float>(value);
  } else {
    return value;
  }
}

/// A float or a double, rounded once to the nearest To.
template <class To, class From>
__device__ __forceinline__ To downcast(From value) {
  To result{};
  if constexpr (std::is_same_v<To, Float16> && std::is_same_v<From, double>) {
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(result.bits) : "d"(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  } else {
    result = static_cast<To>(value);
  }
  return result;
}

/// Converts two values in one instruction, and stores them at `to`, which is aligned for the pair.
template <class To, class From>
__device__ __forceinline__ void downcast_pair(From first, From second, To* to) {
  if constexpr (sizeof(To) == 2) {
    auto& both = *reinterpret_cast<uint32_t*>(to);
    if constexpr (std::is_same_v<To, Float16>) {
      asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(first), "f"(second));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(first), "f"(second));
    }
  } else {
    to[0] = first;
    to[1] = second;
  }
}

#endif

}  // namespace plait::detail
