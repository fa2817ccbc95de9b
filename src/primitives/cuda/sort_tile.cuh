// Ordering one tile of items by a digit, within a block.
//
// A warp owns a run of 32 * items consecutive items, and a lane every 32nd of those. Thread t
// keeps the books for digits 2t and 2t + 1, whose counts travel as the two halves of one word.
#pragma once

#include "primitives/cuda/sort_plan.hpp"
#include "primitives/cuda/warp.cuh"
#include "primitives/keys.hpp"

namespace plait::detail::cuda::sorting {

inline constexpr int threads = SortPlan::threads;
inline constexpr int warps = threads / warp_size;
inline constexpr int most_items = SortPlan::most_items;
inline constexpr int radix = 1 << SortPlan::digit_bits;
static_assert(radix == 2 * threads);

/// Fills a tile past its last item. Its digits are the largest, so it stays at the end.
inline constexpr uint64_t padding = ~uint64_t{0};

using Items = uint64_t[most_items];

struct alignas(16) Shared {
  /// For each warp and digit: first a count, then a place in the ordered tile.
  uint32_t warp_pairs[warps][threads];
  /// For each digit, what turns a place in the ordered tile into a place in the output.
  int64_t shifts[radix];
  uint32_t histogram[radix];
  uint32_t tile_totals[warps];
  int64_t grid_totals[warps];
  Box box;
  KeyLayout layout;

  __device__ uint64_t* tile() { return reinterpret_cast<uint64_t*>(this + 1); }
};
static_assert(sizeof(Shared) <= SortPlan::fixed_bytes);

/// The rows of a tile, as one thread sees them.
struct Tile {
  int64_t begin;
  int count;
  int items;

  __device__ int place(int item) const { return (warp_id() * items + item) * warp_size + lane_id(); }
  __device__ bool holds(int item) const { return item < items && place(item) < count; }

  __device__ void load(const uint64_t* from, Items& to) const {
#pragma unroll
    for (int i = 0; i < most_items; ++i) to[i] = holds(i) ? __ldcg(from + begin + place(i)) : padding;
  }
};

/// The lanes whose value equals this lane's. The match instruction is slower when many differ.
__device__ __forceinline__ unsigned lanes_alike(uint32_t value) {
#ifdef SORT_MATCH
  return __match_any_sync(all_lanes, value);
#else
  unsigned differing = 0;
#pragma unroll
  for (int bit = 0; bit < SortPlan::digit_bits; ++bit) {
    const bool set = (value & 1U << bit) != 0;
    const unsigned lanes = __ballot_sync(all_lanes, set);
    differing |= set ? ~lanes : lanes;
  }
  return ~differing;
#endif
}

/// Where this thread's two digits lie in the ordered tile.
struct DigitRuns {
  int begin;
  int middle;
  int end;
};

/// Writes the items to shared.tile() in stable order. A barrier must pass before they are read.
__device__ __forceinline__ DigitRuns order_tile(Shared& shared, const Items& items, int count,
                                                Digit digit) {
  // Each item's rank among its warp's items with the same digit.
  uint32_t* pairs = shared.warp_pairs[warp_id()];
  auto* counters = reinterpret_cast<uint16_t*>(pairs);
#pragma unroll
  for (int i = lane_id(); i < threads / 4; i += warp_size) reinterpret_cast<uint4*>(pairs)[i] = {};
  __syncwarp();
  int ranks[most_items];
#pragma unroll
  for (int i = 0; i < most_items; ++i) {
    if (i >= count) break;
    const uint32_t value = digit(items[i]);
    const unsigned alike = lanes_alike(value);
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
  for (int i = 0; i < most_items; ++i) {
    if (i < count) shared.tile()[counters[digit(items[i])] + ranks[i]] = items[i];
  }
  return {static_cast<int>(begin), static_cast<int>(begin + even), static_cast<int>(begin + both)};
}

}  // namespace plait::detail::cuda::sorting
