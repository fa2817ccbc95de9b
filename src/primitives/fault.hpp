// Fault, the result of a check over many elements (see first_fault in loops.hpp).
#pragma once

#include "core/portable.hpp"

namespace plait::detail {

/// The kind of a failed check and the index of its element, or nothing. They share one word, so
/// that the smallest word is the fault to report.
struct Fault {
  static constexpr int place_bits = 56;
  static constexpr uint64_t none = ~uint64_t{0};

  uint64_t word = none;

  PLAIT_INLINE static Fault of(int kind, int64_t place) {
    return {static_cast<uint64_t>(kind) << place_bits | static_cast<uint64_t>(place)};
  }
  explicit operator bool() const { return word != none; }
  int kind() const { return static_cast<int>(word >> place_bits); }
  int64_t place() const { return static_cast<int64_t>(word & low_bits(place_bits)); }
};

}  // namespace plait::detail
