// Ordering one tile of items by a digit, within a block.
//
// A warp owns a run of 32 * items consecutive items, and a lane every 32nd of those. Thread t
// keeps the books for digits 2t and 2t + 1, whose counts travel as the two halves of one word.
#pragma once

#include "primitives/sort/cuda/rows_plan.hpp"
#include "primitives/cuda/warp.cuh"
#include "primitives/sort/keys.hpp"

namespace plait::detail::cuda::sorting {

inline constexpr int threads = SortPlan::threads;
inline constexpr int warps = threads / warp_size;
inline constexpr int max_items = SortPlan::max_items;
inline constexpr int radix = 1 << SortPlan::digit_bits;
static_assert(radix == 2 * threads);

/// Fills a tile past its last item. Its digits are the largest, so it stays at the end.
inline constexpr uint64_t padding = ~uint64_t{0};

using Items = uint64_t[max_items];

struct PassTables {
  /// For each warp and digit: first a count, then a place in the ordered tile.
  uint32_t warp_pairs[warps][threads];
  /// For each digit, what turns a place in the ordered tile into a place in the output.
  int64_t shifts[radix];
  uint32_t histogram[radix];
};

struct alignas(16) Shared : PassTables {
  uint32_t tile_totals[warps];
  int64_t grid_totals[warps];
  Box box;
  KeyLayout layout;

  __device__ uint64_t* tile() { return reinterpret_cast<uint64_t*>(this + 1); }
};
static_assert(sizeof(Shared) <= SortPlan::fixed_bytes);

/// A thread's part of a tile: `held` items, at places first, first + 32, ...
struct ThreadKeys {
  int64_t first;
  int held;

  /// For a tile of `count` items from place `begin`, with room for `items` a thread.
  __device__ ThreadKeys(int64_t begin, int count, int items) {
    const int place = warp_id() * items * warp_size + lane_id();
    first = begin + place;
    held = min((count - place + warp_size - 1) / warp_size, items);
  }

  __device__ void load(const uint64_t* from, Items& to) const {
    from += first;
#pragma unroll
    for (int i = 0; i < max_items; ++i) to[i] = i < held ? __ldcg(from + i * warp_size) : padding;
  }
};

/// The lanes whose value equals this lane's, by a vote on each bit as in CUB. The match instruction
/// is slower when many differ, and so is the same loop in C++.
__device__ __forceinline__ unsigned match_any(uint32_t value) {
  unsigned differing = 0;
#pragma unroll
  for (int bit = 0; bit < SortPlan::digit_bits; ++bit) {
    unsigned others = 0;
    asm volatile(
        "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, -1;"
        "  @set xor.b32 %0, %0, -1; }"
        : "=r"(others)
        : "r"(value & 1U << bit));
    differing |= others;
  }
  return ~differing;
}

/// Where this thread's two digits lie in the ordered tile.
struct DigitRuns {
  int begin;
  int middle;
  int end;
};

/// Writes the items to shared.tile() in stable order. A barrier must pass before they are read.
__device__ __forceinline__ DigitRuns order_tile(Shared& shared, const Items& items, int count,
                                                RadixDigit digit) {
  // Each item's rank among its warp's items with the same digit.
  uint32_t* pairs = shared.warp_pairs[warp_id()];
  auto* counters = reinterpret_cast<uint16_t*>(pairs);
#pragma unroll
  for (int i = lane_id(); i < threads / 4; i += warp_size) reinterpret_cast<uint4*>(pairs)[i] = {};
  __syncwarp();
  int ranks[max_items] = {};
#pragma unroll
  for (int i = 0; i < max_items; ++i) {
    if (i >= count) break;
    const uint32_t value = digit(items[i]);
    const unsigned alike = match_any(value);
    ranks[i] = counters[value] + __popc(alike & lanes_below());
    __syncwarp();
    if (alike >> lane_id() == 1) counters[value] = ranks[i] + 1;
    __syncwarp();
  }
  __syncthreads();

  // Counts become places: by digit, then by warp.
  uint32_t before[warps];
  uint32_t total = 0;
#pragma unroll
  for (int warp = 0; warp < warps; ++warp) {
    before[warp] = total;
    total += shared.warp_pairs[warp][thread_id()];
  }
  const uint32_t even = total & 0xFFFFU;
  const uint32_t both = even + (total >> 16);
  const uint32_t begin = block_exclusive_sum(both, shared.tile_totals);
#pragma unroll
  for (int warp = 0; warp < warps; ++warp) {
    shared.warp_pairs[warp][thread_id()] = before[warp] + (begin | (begin + even) << 16);
  }
  __syncthreads();

#pragma unroll
  for (int i = 0; i < max_items; ++i) {
    if (i < count) shared.tile()[counters[digit(items[i])] + ranks[i]] = items[i];
  }
  return {static_cast<int>(begin), static_cast<int>(begin + even), static_cast<int>(begin + both)};
}

}  // namespace plait::detail::cuda::sorting
