// The shared memory of the GPU's row sort, and a block's stable ordering of one tile by a digit.
#pragma once

#include "primitives/sort/cuda/block_radix_rank.cuh"
#include "primitives/sort/cuda/rows_plan.hpp"
#include "primitives/sort/keys.hpp"

namespace plait::detail::cuda::sorting {

inline constexpr int threads = SortPlan::threads;
inline constexpr int warps = threads / warp_size;
inline constexpr int max_items = SortPlan::max_items;
inline constexpr int radix = 1 << SortPlan::digit_bits;
static_assert(radix == 2 * digit_pairs && threads == digit_pairs);

/// The item that fills a tile past its end. Its digits are the largest, so it stays at the end.
inline constexpr uint64_t padding = ~uint64_t{0};

using Items = uint64_t[max_items];

/// The LSD radix sort's tables in shared memory.
struct PassTables {
  /// For each warp and digit: first a count, then a place in the ordered tile.
  uint32_t warp_pairs[warps][threads];
  /// For each digit, what turns a place in the ordered tile into a place in the output.
  int64_t shifts[radix];
  uint32_t histogram[radix];
};

/// A block's shared memory. The tile's items follow directly after it.
struct alignas(16) Shared : PassTables {
  uint32_t tile_totals[warps];
  int64_t grid_totals[warps];
  Box box;
  KeyLayout layout;

  __device__ uint64_t* tile() { return reinterpret_cast<uint64_t*>(this + 1); }
};
static_assert(sizeof(Shared) <= SortPlan::fixed_bytes);

/// A thread's part of a tile of keys.
struct ThreadKeys : WarpStripe<int64_t> {
  using WarpStripe::WarpStripe;

  __device__ void load(const uint64_t* from, Items& to) const {
    from += first;
#pragma unroll
    for (int i = 0; i < max_items; ++i) to[i] = i < held ? __ldcg(from + i * warp_size) : padding;
  }
};

/// Where this thread's two digits lie in the ordered tile.
struct DigitRuns {
  int begin;
  int middle;
  int end;
};

/// Writes the items to shared.tile() in stable order. A barrier must pass before they are read.
__device__ __forceinline__ DigitRuns order_tile(Shared& shared, const Items& items, int count,
                                                RadixDigit digit) {
  const BlockRadixRank<warps> ranking(shared.warp_pairs[0]);
  uint32_t ranks[max_items] = {};
#pragma unroll
  for (int i = 0; i < max_items; ++i) {
    if (i >= count) break;
    ranks[i] = ranking.rank_in_warp(digit(items[i]));
  }
  __syncthreads();

  const auto [even, odd] = ranking.count_pair();
  const uint32_t begin = block_exclusive_sum(even + odd, shared.tile_totals);
  ranking.place_pair(begin, begin + even);
  __syncthreads();

#pragma unroll
  for (int i = 0; i < max_items; ++i) {
    if (i < count) shared.tile()[ranking.warp_begin(digit(items[i])) + ranks[i]] = items[i];
  }
  return {static_cast<int>(begin), static_cast<int>(begin + even),
          static_cast<int>(begin + even + odd)};
}

}  // namespace plait::detail::cuda::sorting
