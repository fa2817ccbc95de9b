// The CPU's stable radix sort of 64-bit items.
#pragma once

#include <array>
#include <cstdint>

#include "primitives/sort/tuning.hpp"

namespace plait::detail::cpu {

inline constexpr int split_radix = 1 << sort_tuning::cpu_msd_digit_bits;
using Counts = std::array<int64_t, split_radix>;

/// Items to be sorted by bits [low, high), and as much spare room. The result goes to `goal`,
/// which is one of the two.
struct Bucket {
  uint64_t* items;
  uint64_t* spare;
  uint64_t* output;
  int64_t count;
  int low;
  int high;
};

/// `tables` has one entry a thread, and is not used up to `sort_tuning::cpu_cached_items`.
void sort_bucket(Bucket bucket, int threads, Counts* tables);

}  // namespace plait::detail::cpu
