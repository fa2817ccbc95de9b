// How the whole GPU shares the terms of SpGEMM's hub rows.
//
// A warp owns a tile of one hub's terms. It searches once for the entry of `a` with which the tile
// begins. Its lanes then take 32 entries at a time, and share the terms of those.
#pragma once

#include "core/cuda/launch.cuh"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/cuda/shuffle.cuh"
#include "sparse/spgemm/cuda/hub_rows.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {

struct HubTerm {
  int64_t hub;
  int64_t a_entry;
  int64_t b_entry;
};

/// Returns the last i in [low, high] for which `holds(i)`, as last_where does. A warp calls it, and
/// narrows the range 32-fold at each step.
template <class Holds>
__device__ __forceinline__ int64_t warp_last_where(int64_t low, int64_t high, const Holds& holds) {
  while (low < high) {
    const int64_t step = (high - low) / warp_size + 1;
    const int64_t own = low + (lane_id() + 1) * step;
    low += popcount(__ballot_sync(all_lanes, own <= high && holds(own))) * step;
    high = min(high, low + step - 1);
  }
  return low;
}

/// The arrays of HubRows, for kernels.
struct HubTerms {
  BlockRows a;
  BlockRows b;
  const int64_t* rows;
  const int64_t* first_entries;
  const int64_t* first_terms;
  int64_t hubs;
  int64_t entries;

  HubTerms(const SpgemmProblem& problem, const HubRows& found)
      : a(problem.a),
        b(problem.b),
        rows(found.rows.data<int64_t>()),
        first_entries(found.first_entries.data<int64_t>()),
        first_terms(found.first_terms.data<int64_t>()),
        hubs(found.rows.size()),
        entries(found.first_terms.size() - 1) {}

  PLAIT_INLINE int64_t first_term(int64_t hub) const { return first_terms[first_entries[hub]]; }

  /// Returns the entry of `a` that one of the hubs' entries is.
  PLAIT_INLINE int64_t a_entry_of(int64_t entry) const {
    const auto has_begun = [&](int64_t hub) { return first_entries[hub] <= entry; };
    const int64_t hub = last_where<int64_t>(0, hubs - 1, has_begun);
    return a.pos[rows[hub]] + (entry - first_entries[hub]);
  }

  /// Returns the entry of `result` that a term adds to, or `result.entries` if it has none.
  PLAIT_INLINE int64_t place_in(const BlockRows& result, const HubTerm& term) const {
    const int64_t column = b.crd[term.b_entry];
    const int64_t end = result.pos[rows[term.hub] + 1];
    const int64_t entry = result.crd.first_above(result.pos[rows[term.hub]], end, column - 1);
    return entry < end && result.crd[entry] == column ? entry : result.entries;
  }

  /// A warp calls visit(i, term) for a hub's terms `first` + i, for each i below `count`.
  template <class Visit>
  __device__ __forceinline__ void walk(int64_t hub, int64_t first, int count,
                                       const Visit& visit) const {
    const int64_t last_entry = first_entries[hub + 1] - 1;
    const int64_t a_shift = a.pos[rows[hub]] - first_entries[hub];
    int64_t entry = first_entries[hub];
    bool searches = true;
    for (int done = 0; done < count; entry += warp_size) {
      if (searches) {
        entry = warp_last_where(entry, last_entry,
                                [&](int64_t e) { return first_terms[e] <= first + done; });
      }
      const int64_t own = min(entry + lane_id(), last_entry);
      const int64_t b_shift = b.pos[a.crd[own + a_shift]] - first_terms[own] + first;
      const auto own_end = static_cast<int>(min<int64_t>(first_terms[own + 1] - first, count));
      const int end = __shfl_sync(all_lanes, own_end, warp_size - 1);
      for (int i = done + lane_id(); i - lane_id() < end; i += warp_size) {
        int lane = 0;
#pragma unroll
        for (int step = warp_size / 2; step > 0; step /= 2) {
          if (__shfl_sync(all_lanes, own_end, lane + step - 1) <= i) lane += step;
        }
        const HubTerm term{hub, entry + lane + a_shift, from_lane(b_shift, lane) + i};
        if (i < end) visit(i, term);
      }
      searches = end == done;  // a long stretch of entries may have no terms
      done = end;
    }
  }
};

/// One of several batches, each of which takes an equal share of every hub's terms. A share is
/// rounded up to whole tiles.
struct TermBatch {
  static constexpr int tile_terms = spgemm_hub_tile_terms;

  int64_t number = 0;
  int64_t batches = 1;

  /// Returns the number, within a batch, of a hub's first tile.
  PLAIT_INLINE int64_t first_tile(int64_t hub, int64_t first_term) const {
    return first_term / (batches * tile_terms) + hub;
  }
};

/// Calls body(slot, term) for the terms of a batch's tiles [begin, end), and body.skip(slot) for
/// their other slots. Each thread has its own copy of the body.
template <class Body>
__global__ void hub_terms_kernel(const __grid_constant__ HubTerms terms, TermBatch batch,
                                 int64_t begin, int64_t end, Body body) {
  constexpr int size = TermBatch::tile_terms;
  const int64_t tile = begin + global_thread() / warp_size;
  if (tile >= end) return;
  const auto first_tile = [&](int64_t hub) { return batch.first_tile(hub, terms.first_term(hub)); };
  const int64_t hub =
      warp_last_where(0, terms.hubs - 1, [&](int64_t h) { return first_tile(h) <= tile; });
  const int64_t share = first_tile(hub + 1) - first_tile(hub);
  const int64_t first =
      terms.first_term(hub) + (batch.number * share + tile - first_tile(hub)) * size;
  const auto count = static_cast<int>(clamp<int64_t>(terms.first_term(hub + 1) - first, 0, size));
  terms.walk(hub, first, count, [&](int i, const HubTerm& term) { body(tile * size + i, term); });
  for (int i = count + lane_id(); i < size; i += warp_size) body.skip(tile * size + i);
}

/// Runs that kernel on a batch's terms of the hubs [begin, end).
template <class Body>
void for_each_hub_term(const Operation& op, const SpgemmProblem& problem, const TermBatch& batch,
                       int64_t begin, int64_t end, const Body& body) {
  const int64_t first = batch.first_tile(begin, problem.hubs->hub_terms[begin]);
  const int64_t last = batch.first_tile(end, problem.hubs->hub_terms[end]);
  launch(op, hub_terms_kernel<Body>, grid_for((last - first) * warp_size, spgemm_block_threads),
         HubTerms(problem, *problem.hubs), batch, first, last, body);
}

}  // namespace plait::detail::sparse_ops::cuda
