// A float as the sum of three bfloat16 values, so that tensor cores can multiply at full precision.
#pragma once

#include "core/half.hpp"

namespace plait::detail::conv {

inline constexpr int bf16x3_parts = 3;

/// The largest part first. Each is at most 2^-8 of the one before, so the products of parts i and j
/// with i + j > 2 lie below float32's rounding, and are left out. From 2^-110 up the sum is exact.
struct Bf16x3 {
  BFloat16 parts[bf16x3_parts];

  PLAIT_INLINE explicit Bf16x3(float value) {
    constexpr uint32_t infinity = 0x7F80U;
    BFloat16 high(value);
    if ((high.bits & 0x7FFFU) == infinity) {
      if (value == high) {
        // The last part meets only the other operand's first, which has that operand's sign and is
        // zero only if it is. So infinities multiply as they do in float32.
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
