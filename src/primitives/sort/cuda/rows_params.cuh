// The arguments of the GPU's row sort, and the steps that both its methods share: finding the
// bounds, and packing rows into items.
#pragma once

#include <cooperative_groups.h>

#include "primitives/cuda/ptx/async_copy.cuh"
#include "primitives/sort/cuda/rows_tile.cuh"

namespace plait::detail::cuda::sorting {

using cooperative_groups::this_grid;
/// The counts of digits 2t and 2t + 1, in 32 bits each. That is enough for any group of blocks
/// whose rows fit in memory.
using CountPair = unsigned long long;

/// The kernel's arguments. The pointers are scratch in global memory.
struct Params {
  Clouds clouds;
  IntegerSink order;
  SortPlan plan;
  Box bounds;
  bool has_bounds;
  bool flatten;
  uint64_t* items;          // [2, rows]
  CountPair* block_counts;  // [blocks, threads]
  CountPair* group_counts;  // [2, groups, threads]; a pass uses one and clears the other
  uint32_t* bucket_sizes;   // [max_buckets]
  int64_t* block_limits;    // [2 * dims, blocks]

  __device__ int64_t begin() const { return blockIdx.x * plan.chunk; }
  __device__ int64_t end() const { return min(begin() + plan.chunk, clouds.count()); }
  __device__ int64_t last_tile() const { return end() - 1 - (end() - 1 - begin()) % plan.tile(); }
  __device__ int tile_size(int64_t first) const {
    return static_cast<int>(min<int64_t>(end() - first, plan.tile()));
  }
  __device__ ThreadKeys stripe(int64_t first) const {
    return {first, tile_size(first), plan.items};
  }
  __device__ CountPair* group_table(int pass, int group) const {
    return group_counts + (pass % 2 * plan.groups() + group) * int64_t{threads} + thread_id();
  }
  __device__ void clear_groups(int pass) const {
    const auto block = static_cast<int>(blockIdx.x);
    if (block < plan.groups()) *group_table(pass, block) = 0;
  }
};

/// Publishes the limits of this block's rows. Maxima are complemented, so that all are minima.
template <class T>
__device__ __forceinline__ void publish_limits(const Params& params, Shared& shared) {
  const int dims = params.clouds.dims;
  const int stride = threads / dims * dims;  // each thread stays on one axis
  const T* values = params.clouds.rows<T>()[params.begin()];
  const int64_t count = (params.end() - params.begin()) * dims;
  const int axis = thread_id() % dims;
  T low = values[axis];
  T high = low;
  constexpr int batch = 128 / sizeof(T);
  for (int64_t first = thread_id(); first < count; first += int64_t{batch} * stride) {
    const auto left = static_cast<int>(min<int64_t>(count - first, 1 << 30));
    const T* from = values + first;
    T loaded[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) loaded[i] = i * stride < left ? from[i * stride] : low;
#pragma unroll
    for (const T value : loaded) {
      low = min(low, value);
      high = max(high, value);
    }
  }
  shared.shifts[thread_id()] = low;
  shared.shifts[threads + thread_id()] = ~high;
  __syncthreads();
  if (warp_id() >= 2 * dims) return;
  const int64_t* limits = shared.shifts + (warp_id() < dims ? 0 : threads);
  int64_t minimum = INT64_MAX;
  for (int i = warp_id() % dims + lane_id() * dims; i < threads; i += warp_size * dims) {
    minimum = min(minimum, limits[i]);
  }
  minimum = warp_min(minimum);
  if (lane_id() == 0) params.block_limits[warp_id() * gridDim.x + blockIdx.x] = minimum;
}

/// Reduces the limits that all blocks published to one bounding box.
__device__ __forceinline__ void gather_limits(const Params& params, Box& box) {
  const int dims = params.clouds.dims;
  if (warp_id() >= 2 * dims) return;
  const int64_t* limits = params.block_limits + int64_t{warp_id()} * gridDim.x;
  int64_t minimum = INT64_MAX;
  for (int first = lane_id(); first < params.plan.blocks; first += 5 * warp_size) {
#pragma unroll
    for (int i = 0; i < 5; ++i) {
      minimum = min(minimum, __ldcg(limits + min(first + i * warp_size, params.plan.blocks - 1)));
    }
  }
  minimum = warp_min(minimum);
  if (lane_id() != 0) return;
  if (warp_id() < dims) {
    box.low[warp_id()] = minimum;
  } else {
    box.high[warp_id() - dims] = ~minimum;
  }
}

/// Gives a thread's items another slice of the key, a few at a time so that they stay in registers.
template <class T>
__device__ __forceinline__ void remake_items(const Params& params, const KeyLayout& layout,
                                             KeySlice slice, int held, Items& items) {
  constexpr int batch = 8;
#pragma unroll
  for (int first = 0; first < max_items; first += batch) {
    uint64_t made[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i)
      made[i] = first + i < held ? layout.index_of(items[first + i]) : 0;
    if (first < held) layout.make_items<T>(params.clouds, slice, made);
#pragma unroll
    for (int i = 0; i < batch; ++i) items[first + i] = first + i < held ? made[i] : padding;
  }
}

/// Makes the first slice's items for a thread's rows. It repeats KeyLayout::make_items for speed:
/// these rows are evenly spaced, so loads need little arithmetic, and those of three columns are in
/// flight together.
template <class T>
__device__ __forceinline__ void make_items(const Params& params, const KeyLayout& layout,
                                           const ThreadKeys& stripe, Items& items) {
  constexpr int batch = 8;
  constexpr int together = 3;
  const KeyWord word = layout.words[0];
  const uint64_t mask = low_bits(layout.first_slice().bits);
  const Batches& batches = params.clouds.batches;
  const int stride = warp_size * params.clouds.dims;
#pragma unroll
  for (uint64_t& item : items) item = padding;
#pragma unroll
  for (int first = 0; first < max_items; first += batch) {
    const int held = min(stripe.held - first, batch);
    if (held <= 0) break;
    const int64_t row = stripe.first + first * warp_size;
    uint64_t keys[batch] = {};
    if (word.first == 0) {
      int64_t cloud = batches.cloud_of(row);
      int64_t end = batches.begin(cloud + 1);
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (i < held && row + i * warp_size >= end) {
          cloud = batches.cloud_of(row + i * warp_size);
          end = batches.begin(cloud + 1);
        }
        keys[i] = cloud;
      }
    }
#pragma unroll 1
    for (int column = max(word.first, 1); column <= word.last; column += together) {
      const T* from = params.clouds.rows<T>()[row] + (column - 1);
      T values[together][batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
#pragma unroll
        for (int c = 0; c < together; ++c) {
          values[c][i] = i < held && column + c <= word.last ? from[i * stride + c] : 0;
        }
      }
#pragma unroll
      for (int c = 0; c < together; ++c) {
        if (column + c > word.last) break;
        using Unsigned = std::make_unsigned_t<T>;
        const auto base = static_cast<Unsigned>(layout.low[column + c]);
        const uint64_t extent = layout.radix[column + c];
#pragma unroll
        for (int i = 0; i < batch; ++i)
          keys[i] = keys[i] * extent + (static_cast<Unsigned>(values[c][i]) - base);
      }
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (i < held)
        items[first + i] = (keys[i] & mask) << layout.index_bits | (row + i * warp_size);
    }
  }
}

/// Brings the rows of the tile from `first` on, if the block has one, to the L2 cache.
template <class T>
__device__ __forceinline__ void prefetch_tile(const Params& params, int64_t first) {
  constexpr int line = 128 / sizeof(T);
  const int count = params.tile_size(first) * params.clouds.dims;
  for (int i = thread_id() * line; i < count; i += threads * line)
    prefetch_line(params.clouds.rows<T>()[first] + i);
}

}  // namespace plait::detail::cuda::sorting
