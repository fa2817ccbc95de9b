// bf16x3: a float32 as the sum of three bfloat16 values, so that tensor cores can multiply it at
// full precision.
#pragma once

#include "core/half.hpp"

namespace plait::detail::conv {

inline constexpr int bf16x3_parts = 3;

/// The three parts of a float, largest first. Each is at most 2^-8 of the one before, so the
/// products of parts i and j with i + j > 2 lie below float32's rounding, and are left out. For
/// magnitudes from 2^-110 up, the parts add up to the float exactly.
struct Bf16x3 {
  BFloat16 parts[bf16x3_parts];

  PLAIT_INLINE explicit Bf16x3(float value) {
    constexpr uint32_t infinity = 0x7F80U;
    BFloat16 high(value);
    if ((high.bits & 0x7FFFU) == infinity) {
      if (value == high) {
        // An infinity goes in the last part, which is multiplied only by the other operand's first.
        // That has the operand's sign and is zero only if the operand is, so infinities multiply as
        // they do in float32.
        parts[0] = BFloat16(value > 0 ? 1.0F : -1.0F);
        parts[1] = BFloat16(0.0F);
        parts[2] = high;
        return;
      }
      --high.bits;  // a finite value had rounded up
    }
    const float rest = value - high;
    parts[0] = high;
    parts[1] = BFloat16(rest);
    parts[2] = BFloat16(rest - parts[1]);
  }
};

}  // namespace plait::detail::conv
