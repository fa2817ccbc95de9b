// Thread indices, and reductions and prefix sums across a warp or a block. Every lane must take
// part in the latter.
#pragma once

#include "core/portable.hpp"

namespace plait::detail::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = 0xFFFFFFFFU;

__device__ __forceinline__ int thread_id() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane_id() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ __forceinline__ int warp_id() { return static_cast<int>(threadIdx.x / warp_size); }
/// The mask of the lanes before this one.
__device__ __forceinline__ unsigned lanes_below() { return (1U << lane_id()) - 1; }

__device__ __forceinline__ int32_t warp_min(int32_t value) {
  return __reduce_min_sync(all_lanes, value);
}

__device__ __forceinline__ int64_t warp_min(int64_t value) {
  const auto high = static_cast<int32_t>(value >> 32);
  const int32_t min_high = warp_min(high);
  const uint32_t low = high == min_high ? static_cast<uint32_t>(value) : ~0U;
  return static_cast<int64_t>(static_cast<uint64_t>(min_high) << 32 |
                              __reduce_min_sync(all_lanes, low));
}

template <class T>
__device__ __forceinline__ T warp_max(T value) {
  return ~warp_min(static_cast<T>(~value));
}

template <class T>
__device__ __forceinline__ T warp_inclusive_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const T below = __shfl_up_sync(all_lanes, value, distance);
    if (lane_id() >= distance) value += below;
  }
  return value;
}

/// Returns the sum of `value` over the block's earlier threads. `totals` is scratch in shared
/// memory. This contains one barrier, and another must pass before `totals` is used again.
template <class T, int Warps>
__device__ __forceinline__ T block_exclusive_sum(T value, T (&totals)[Warps]) {
  const T inclusive = warp_inclusive_sum(value);
  if (lane_id() == warp_size - 1) totals[warp_id()] = inclusive;
  __syncthreads();
  T sum = inclusive - value;
#pragma unroll
  for (int warp = 0; warp < Warps - 1; ++warp) sum += warp < warp_id() ? totals[warp] : 0;
  return sum;
}

}  // namespace plait::detail::cuda
