// The counting sort that lists the hits of each source on a GPU. A thread owns a target.
#include "pooling/cuda/hits.cuh"

#include "primitives/cuda/warp.cuh"
#include "primitives/scan.hpp"

namespace plait::detail::pooling::cuda {
namespace {

__device__ __forceinline__ int64_t fetch_and_increment(int64_t* counter) {
  // Atomics on one address take turns, so many lanes that share the first one's send one together.
  constexpr int few_lanes = 3;
  auto* const address = reinterpret_cast<unsigned long long*>(counter);
  const unsigned active = __activemask();
  const int leader = lowest_bit(active);
  const auto own = reinterpret_cast<uintptr_t>(counter);
  const bool shares = own == __shfl_sync(active, own, leader);
  const unsigned sharers = __ballot_sync(active, shares);
  if (!shares || __popc(sharers) <= few_lanes) return static_cast<int64_t>(atomicAdd(address, 1));
  const unsigned long long first = lane_id() == leader ? atomicAdd(address, __popc(sharers)) : 0;
  return static_cast<int64_t>(__shfl_sync(sharers, first, leader)) +
         __popc(sharers & lanes_below());
}

/// Counts each hit of a target at its source's counter, and calls use(tap, the count before that).
template <class Use>
__device__ __forceinline__ void count_hits(const Windows& windows, int64_t target,
                                           int64_t* counters, const Use& use) {
  gather<entry_batch>(
      0, windows.taps,
      [&](int32_t tap) { return windows.map.data[tap * windows.targets + target]; },
      [&](int32_t source) { return windows.map.is_row(source); },
      [&](int32_t, int32_t source) { return fetch_and_increment(counters + source); },
      [&](int32_t tap, int32_t, int64_t before) { use(tap, before); });
}

void fill_lists(const Operation& op, Windows windows, HitLists lists) {
  // A source's counter ends where the next source's hits begin.
  int64_t* counters = lists.starts + 1;
  const auto count = [=] __device__(int64_t target) {
    int32_t size = 0;
    count_hits(windows, target, counters, [&](int32_t, int64_t) { ++size; });
    lists.window_sizes[target] = size;
  };
  for_each(op, windows.targets, count);
  exclusive_scan(op, counters, windows.map.limit);
  const auto place = [=] __device__(int64_t target) {
    count_hits(windows, target, counters,
               [&](int32_t tap, int64_t at) { lists.hits[at] = target << 32 | tap; });
  };
  for_each(op, windows.targets, place);
}

}  // namespace

Hits list_hits(const Operation& op, const Windows& windows) {
  const int64_t sources = windows.map.limit;
  const int64_t entries = windows.taps * windows.targets;
  const int64_t max_pieces =
      min(sources + entries / piece_hits, entries / (max_uncrowded_hits + 1));
  const int64_t counters = sources + 3;
  const int64_t narrow_words =
      ceil_div<int64_t>(windows.targets + max_pieces * int64_t{sizeof(Piece) / 4}, 2);
  Hits hits{op.scratch<int64_t>(counters + entries + narrow_words), {}, max_pieces};
  int64_t* words = hits.memory.data();
  auto* window_sizes = reinterpret_cast<int32_t*>(words + counters + entries);
  hits.lists = {.starts = words + 2,
                .hits = words + counters,
                .window_sizes = window_sizes,
                .pieces = reinterpret_cast<Piece*>(window_sizes + windows.targets),
                .piece_count = words,
                .longest = words + 1};
  clear(op, words, counters * int64_t{sizeof(int64_t)});
  fill_lists(op, windows, hits.lists);
  // Threads arrive in any order, and a sum must not depend on it.
  sort_hits(op, hits, sources);
  return hits;
}

}  // namespace plait::detail::pooling::cuda
