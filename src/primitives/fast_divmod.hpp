// Integer division by a value that is known before a kernel starts.
#pragma once

#include "core/portable.hpp"

namespace plait::detail {

/// The high 32 bits of a 64-bit product.
PLAIT_INLINE uint32_t high_product(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return static_cast<uint32_t>(uint64_t{a} * b >> 32);
#endif
}

/// Division of numbers below 2^31 by a multiplication, after Granlund and Montgomery.
struct FastDivmod {
  uint32_t value = 1;
  uint32_t multiplier = 1;
  int shift = 0;

  FastDivmod() = default;
  explicit FastDivmod(int64_t divisor) : value(divisor), shift(bit_length(divisor - 1)) {
    multiplier = (((uint64_t{1} << shift) - value) << 32) / value + 1;
  }
  PLAIT_INLINE uint32_t divide(uint32_t n) const {
    return (high_product(n, multiplier) + n) >> shift;
  }
};

}  // namespace plait::detail
