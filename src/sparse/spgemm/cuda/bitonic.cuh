// A warp's bitonic sort of keys in its registers.
#pragma once

#include "primitives/cuda/warp.cuh"

namespace plait::detail::sparse_ops::cuda {

/// Sorts a warp's keys, so that lane 0 has the `Each` least, in ascending order. Each merge first
/// compares a run with its mirror image, after which every comparison has the same direction.
template <int Each>
__device__ __forceinline__ void bitonic_sort(uint32_t (&keys)[Each]) {
  const auto within_lane = [&](int flipped) {
#pragma unroll
    for (int i = 0; i < Each; ++i) {
      if ((i ^ flipped) < i) continue;
      const uint32_t least = min(keys[i], keys[i ^ flipped]);
      keys[i ^ flipped] = max(keys[i], keys[i ^ flipped]);
      keys[i] = least;
    }
  };
  const auto across_lanes = [&](int flipped_lanes, int flipped) {
    const bool is_low = lane_id() < (lane_id() ^ flipped_lanes);
    uint32_t others[Each];
#pragma unroll
    for (int i = 0; i < Each; ++i) {
      others[i] = __shfl_xor_sync(all_lanes, keys[i ^ flipped], flipped_lanes);
    }
#pragma unroll
    for (int i = 0; i < Each; ++i) {
      keys[i] = is_low ? min(keys[i], others[i]) : max(keys[i], others[i]);
    }
  };
  const auto finish_merge = [&](int run) {
#pragma unroll
    for (int gap = Each / 2; gap > 0; gap /= 2) {
      if (gap < run) within_lane(gap);
    }
  };
#pragma unroll
  for (int run = 1; run < Each; run *= 2) {
    within_lane(2 * run - 1);
    finish_merge(run);
  }
#pragma unroll 1
  for (int lanes = 1; lanes < warp_size; lanes *= 2) {
    across_lanes(2 * lanes - 1, Each - 1);
#pragma unroll 1
    for (int gap = lanes / 2; gap > 0; gap /= 2) across_lanes(gap, 0);
    finish_merge(Each);
  }
}

}  // namespace plait::detail::sparse_ops::cuda
