// LSD radix sort, the GPU's row sort for any keys: a stable pass for each digit, least significant
// first.
//
// A block owns a chunk of places, and thread t the counters of digits 2t and 2t + 1. In each pass a
// block counts its chunk's digits, publishes the counts, learns from those of all blocks where its
// items go, and moves them there tile by tile.
#pragma once

#include "primitives/sort/cuda/rows_params.cuh"

namespace plait::detail::cuda::sorting {

/// One pass over one digit.
struct Pass {
  int number;
  KeySlice slice;
  RadixDigit digit;
  /// Whether this is a slice's first pass, so that the items must be made anew.
  bool fresh;
  bool last;
  uint64_t* from;
  uint64_t* to;
};

/// Counts the chunk's digits. Tiles go from last to first, which leaves the first in `items`.
template <class T>
__device__ __forceinline__ void count_digits(const Params& params, Shared& shared, const Pass& pass,
                                             int64_t last_tile, Items& items) {
  auto& pair = reinterpret_cast<CountPair*>(shared.histogram)[thread_id()];
  pair = 0;
  __syncthreads();
  for (int64_t first = last_tile; first >= params.begin(); first -= params.plan.tile()) {
    const ThreadKeys stripe = params.stripe(first);
    if (pass.number == 0) {
      make_items<T>(params, shared.layout, stripe, items);
    } else {
      stripe.load(pass.from, items);
      if (pass.fresh) remake_items<T>(params, shared.layout, pass.slice, stripe.held, items);
    }
#pragma unroll
    for (int i = 0; i < max_items; ++i) {
      if (i >= stripe.held) continue;
      atomicAdd(&shared.histogram[pass.digit(items[i])], 1U);
      if (pass.fresh && first > params.begin())
        (pass.from + stripe.first)[i * warp_size] = items[i];
    }
  }
  __syncthreads();
  params.clear_groups(pass.number + 1);
  if (2 * thread_id() >= 1 << pass.digit.bits) return;
  params.block_counts[blockIdx.x * threads + thread_id()] = pair;
  if (pair != 0) {
    atomicAdd(params.group_table(pass.number, static_cast<int>(blockIdx.x) / params.plan.group),
              pair);
  }
}

/// Where this block's next items with this thread's two digits go.
struct Cursors {
  int64_t even;
  int64_t odd;

  __device__ void add(CountPair pair) {
    even += static_cast<uint32_t>(pair);
    odd += static_cast<uint32_t>(pair >> 32);
  }
};

/// Computes the block's first cursors. Reads each group's counts, and those of the earlier blocks
/// in this block's group: about twice the root of the number of blocks, all in flight together.
__device__ __forceinline__ Cursors find_cursors(const Params& params, Shared& shared,
                                                const Pass& pass) {
  constexpr int batch = 12;
  const int group = static_cast<int>(blockIdx.x) / params.plan.group;
  const int earlier = static_cast<int>(blockIdx.x) - group * params.plan.group;
  const int groups = 2 * thread_id() < 1 << pass.digit.bits ? params.plan.groups() : 0;
  const CountPair* group_table = params.group_table(pass.number, 0);
  const CountPair* block_table =
      params.block_counts + (blockIdx.x - earlier) * threads + thread_id();
  Cursors all{};
  Cursors before{};
  for (int first = 0; groups > 0 && first < max(groups, earlier); first += batch) {
    CountPair of_groups[batch];
    CountPair of_blocks[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int place = (first + i) * threads;
      of_groups[i] = first + i < groups ? __ldcg(group_table + place) : 0;
      of_blocks[i] = first + i < earlier ? __ldcg(block_table + place) : 0;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      all.add(of_groups[i]);
      before.add(of_blocks[i]);
      if (first + i < group) before.add(of_groups[i]);
    }
  }
  const int64_t begin = block_exclusive_sum(all.even + all.odd, shared.grid_totals);
  return {begin + before.even, begin + all.even + before.odd};
}

/// Writes the ordered tile to its places in the output. The last pass writes only row numbers.
__device__ __forceinline__ void write_tile(const Params& params, Shared& shared, const Pass& pass,
                                           int count) {
  const uint64_t index_mask = low_bits(shared.layout.index_bits);
#pragma unroll 4
  for (int place = thread_id(); place < count; place += threads) {
    const uint64_t item = shared.tile()[place];
    const int64_t destination = shared.shifts[pass.digit(item)] + place;
    if (pass.last) {
      params.order.set(destination, static_cast<int64_t>(item & index_mask));
    } else {
      pass.to[destination] = item;
    }
  }
}

template <class T>
__device__ __forceinline__ void run_pass(const Params& params, Shared& shared, const Pass& pass,
                                         int64_t last_tile) {
  Items items = {};
  count_digits<T>(params, shared, pass, last_tile, items);
  // The first tile is ordered while the other blocks' counts arrive.
  auto arrival = this_grid().barrier_arrive();
  Cursors cursors{};
  for (int64_t first = params.begin(); first <= last_tile; first += params.plan.tile()) {
    const DigitRuns runs = order_tile(shared, items, params.plan.items, pass.digit);
    if (first == params.begin()) {
      this_grid().barrier_wait(decltype(arrival){arrival});
      cursors = find_cursors(params, shared, pass);
    }
    if (first < last_tile) params.stripe(first + params.plan.tile()).load(pass.from, items);
    shared.shifts[2 * thread_id()] = cursors.even - runs.begin;
    shared.shifts[2 * thread_id() + 1] = cursors.odd - runs.middle;
    cursors.even += runs.middle - runs.begin;
    cursors.odd += runs.end - runs.middle;
    __syncthreads();
    write_tile(params, shared, pass, params.tile_size(first));
  }
  if (!pass.last) this_grid().sync();
}

template <class T>
__device__ __forceinline__ void lsd_radix_sort(const Params& params, Shared& shared) {
  const KeyLayout& layout = shared.layout;
  const int64_t last_tile = params.last_tile();
  int number = 0;
  for (KeySlice slice = layout.first_slice(); slice.bits > 0;) {
    const KeySlice next = layout.slice_after(slice);
    const int end = layout.index_bits + slice.bits;
    for (int shift = layout.index_bits; shift < end; ++number) {
      const RadixDigit digit = RadixDigit::lowest(shift, end, SortPlan::digit_bits);
      const Pass pass{number,
                      slice,
                      digit,
                      shift == layout.index_bits,
                      shift + digit.bits == end && next.bits == 0,
                      params.items + number % 2 * params.clouds.count(),
                      params.items + (number + 1) % 2 * params.clouds.count()};
      run_pass<T>(params, shared, pass, last_tile);
      shift += digit.bits;
    }
    slice = next;
  }
}

}  // namespace plait::detail::cuda::sorting
