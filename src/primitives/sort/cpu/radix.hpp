// The CPU's stable radix sort of 64-bit items.
#pragma once

#include <array>
#include <cstdint>

#include "primitives/sort/tuning.hpp"

namespace plait::detail::cpu {

inline constexpr int split_radix = 1 << sort_tuning::cpu_msd_digit_bits;
/// The histogram of one MSD digit.
using Counts = std::array<int64_t, split_radix>;

/// Items to be sorted by bits [low, high), and a spare buffer of the same size. The result goes to
/// `output`, which is one of the two.
struct Bucket {
  uint64_t* items;
  uint64_t* spare;
  uint64_t* output;
  int64_t count;
  int low;
  int high;
};

/// Sorts a bucket on up to `threads` threads. `tables` is scratch with one entry for each thread.
/// It may be null for a bucket that fits the cache.
void sort_bucket(Bucket bucket, int threads, Counts* tables);

}  // namespace plait::detail::cpu
