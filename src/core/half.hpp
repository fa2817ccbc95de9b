// The 16-bit floating types, with the same conversions on every device.
#pragma once

#include <cstring>

#include "core/portable.hpp"

namespace plait::detail {

template <class To, class From>
PLAIT_INLINE To same_bits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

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

}  // namespace plait::detail
