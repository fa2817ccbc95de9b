// Teams of threads that reduce one list of rows together.
//
// A team is some stripes of some slots, both powers of two. A slot owns some lanes of a row, and a
// stripe owns an equal, unbroken part of the list. Stripes are merged in their order, so the first
// of equal maxima still wins. A row of more than 32 packs is cut into slices, for different blocks.
#pragma once

#include "pooling/accumulator.hpp"
#include "pooling/tuning.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::pooling::cuda {

/// The indices [begin, end).
template <class Index>
struct Range {
  Index begin;
  Index end;
};

template <class L>
struct Teams {
  int64_t channels;
  int slot_bits;
  int stripe_bits;
  int64_t slices;

  /// Teams of at least `stripes` stripes, or of a whole block if that has fewer.
  explicit Teams(int64_t channels, int64_t stripes = block_threads) : channels(channels) {
    const int64_t packs = channels / L::capacity;
    slot_bits = bit_length(min<int64_t>(packs, warp_size) - 1);
    stripe_bits = bit_length(clamp<int64_t>(stripes, 1, block_threads >> slot_bits) - 1);
    slices = ceil_div<int64_t>(packs, warp_size);
  }

  PLAIT_INLINE int per_block() const { return block_threads >> (slot_bits + stripe_bits); }
  __device__ int team() const { return thread_id() >> (slot_bits + stripe_bits); }
  __device__ int stripe() const { return thread_id() >> slot_bits & ((1 << stripe_bits) - 1); }

  __device__ L lanes_in(int64_t slice) const {
    return {channels, (slice * warp_size + (thread_id() & ((1 << slot_bits) - 1))) * L::capacity};
  }

  /// This thread's part of a list. It is empty for a slot beyond the row's end.
  template <class Index>
  __device__ Range<Index> part_of(const L& lanes, Index begin, Index end) const {
    const int64_t count = lanes.first < channels ? end - begin : 0;
    return {static_cast<Index>(begin + (count * stripe() >> stripe_bits)),
            static_cast<Index>(begin + (count * (stripe() + 1) >> stripe_bits))};
  }

  /// Merges each team's stripes, and returns whether this thread then holds lanes of the result.
  /// The whole block must call it.
  template <class T, Keep Kept>
  __device__ bool merge(Accumulator<T, L, Kept>& running) const {
    const int size = 1 << (slot_bits + stripe_bits);
    const bool leads = stripe() == 0 && running.lanes.first < channels;
    for (int distance = 1 << slot_bits; distance < min(size, warp_size); distance *= 2) {
      running.add(
          [&](int lane) { return __shfl_down_sync(all_lanes, running.totals[lane], distance); },
          [&](int lane) { return __shfl_down_sync(all_lanes, running.labels[lane], distance); });
    }
    if (size <= warp_size) return leads;

    __shared__ Wide<T> totals[L::capacity][block_threads];
    __shared__ int32_t labels[Kept == Keep::argmax ? L::capacity : 1][block_threads];
#pragma unroll
    for (int lane = 0; lane < L::capacity; ++lane) {
      totals[lane][thread_id()] = running.totals[lane];
      if constexpr (Kept == Keep::argmax) labels[lane][thread_id()] = running.labels[lane];
    }
    __syncthreads();
#pragma unroll 1
    for (int other = thread_id() + warp_size; leads && other < thread_id() + size;
         other += warp_size) {
      running.add([&](int lane) { return totals[lane][other]; },
                  [&](int lane) { return labels[lane][other]; });
    }
    __syncthreads();
    return leads;
  }
};

}  // namespace plait::detail::pooling::cuda
