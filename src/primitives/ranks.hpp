// Counts, a prefix sum of them, and a look at a few of the sums, which a GPU does in one launch. It
// is for *.portable.cpp files, which get:
//
//   rank_counts(op, count, PLAIT_LAMBDA(int64_t i) -> int { ... }, ranks, places);  // waits
//
// `ranks` receives, for each i from 0 to `count`, the sum of the counts before i. Each of `places`
// is then replaced with the rank there.
#pragma once

#include "primitives/loops.hpp"
#include "primitives/read_each.hpp"
#include "primitives/scan.hpp"

#ifdef __CUDACC__
#include <cooperative_groups.h>

#include "primitives/cuda/warp.cuh"
#endif

namespace plait::detail::PLAIT_BACKEND {

#ifdef __CUDACC__

struct RankParams {
  static constexpr int threads = 1024;

  int64_t count;
  /// The ranks that one block writes.
  int64_t chunk;
  int64_t* ranks;
  int64_t* block_totals;
  int64_t* found;
  int wanted;
  int64_t places[values_per_flag];
};

template <class Count>
__global__ void __launch_bounds__(RankParams::threads, 1)
    rank_kernel(const __grid_constant__ RankParams params, const __grid_constant__ Count count_of) {
  constexpr int threads = RankParams::threads;
  __shared__ int64_t warp_totals[2][threads / warp_size];
  int turn = 0;
  // Returns the sum of the earlier threads' values, and adds that of all to `total`.
  const auto sum_before = [&](int64_t value, int64_t& total) {
    const int64_t inclusive = warp_inclusive_sum(value);
    turn ^= 1;
    if (lane_id() == warp_size - 1) warp_totals[turn][warp_id()] = inclusive;
    __syncthreads();
    const int64_t own = warp_totals[turn][lane_id()];
    const int64_t through = warp_inclusive_sum(own);
    total += __shfl_sync(all_lanes, through, warp_size - 1);
    return __shfl_sync(all_lanes, through - own, warp_id()) + inclusive - value;
  };
  const int64_t begin = blockIdx.x * params.chunk;
  const int64_t end = min(begin + params.chunk, params.count + 1);
  int64_t own = 0;
#pragma unroll 2
  for (int64_t i = begin + thread_id(); i < end; i += threads) {
    own += params.ranks[i] = i < params.count ? count_of(i) : 0;
  }
  int64_t total = 0;
  sum_before(own, total);
  if (thread_id() == 0) params.block_totals[blockIdx.x] = total;
  cooperative_groups::this_grid().sync();

  total = 0;
  sum_before(threadIdx.x < blockIdx.x ? params.block_totals[thread_id()] : 0, total);
  int64_t i = begin + thread_id();
  for (int64_t next = i < end ? params.ranks[i] : 0; i - thread_id() < end; i += threads) {
    const int64_t value = next;
    next = i + threads < end ? params.ranks[i + threads] : 0;
    const int64_t base = total;
    const int64_t rank = base + sum_before(value, total);
    if (i < end) params.ranks[i] = rank;
  }
  __syncthreads();
  if (thread_id() >= params.wanted) return;
  const int64_t place = params.places[thread_id()];
  if (place >= begin && place < end) params.found[thread_id()] = params.ranks[place];
}

template <class Count>
void rank_counts(const Operation& op, int64_t count, const Count& count_of, int64_t* ranks,
                 std::span<int64_t> places) {
  constexpr int threads = RankParams::threads;
  expect_waitable(op.name(), op.stream());
  const int64_t most = min(usable_multiprocessors(op), +threads);
  const int64_t chunk = ceil_div(count + 1, most * threads) * threads;
  const int64_t blocks = ceil_div(count + 1, chunk);
  const auto totals = op.scratch<int64_t>(blocks);
  const HostFlag host(op);
  const auto wanted = static_cast<int>(min<size_t>(places.size(), values_per_flag));
  RankParams params{count,  chunk, ranks, totals.data(), reinterpret_cast<int64_t*>(host.data()),
                    wanted, {}};
  for (int i = 0; i < wanted; ++i) params.places[i] = places[i];
  launch(op, rank_kernel<Count>, {blocks, threads, 0, true}, params, count_of);
  synchronize(op.name(), op.stream());
  for (int i = 0; i < wanted; ++i) places[i] = params.found[i];
  read_each(op, ranks, places.subspan(wanted));
}

#else

template <class Count>
void rank_counts(const Operation& op, int64_t count, const Count& count_of, int64_t* ranks,
                 std::span<int64_t> places) {
  for_each(op, count + 1, [=](int64_t i) { ranks[i] = i < count ? count_of(i) : 0; });
  exclusive_scan(op, ranks, count + 1);
  read_each(op, ranks, places);
}

#endif

}  // namespace plait::detail::PLAIT_BACKEND
