// Stream compaction: finds the indices that pass a test, as a bitmap with ranks. It is for
// *.portable.cpp files, which get:
//
//   Selection chosen = select(op, count, PLAIT_LAMBDA(int64_t i) -> bool { ... });  // waits
//   for_each_selected(op, chosen, PLAIT_LAMBDA(int64_t rank, int64_t i) { ... });
//
// A test may return a uint32_t, which passes unless it is 0. The GPU then keeps each tile's first
// few results, which spares a sparse selection from reading its input again.
#pragma once

#include <type_traits>

#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "primitives/selection.hpp"

#ifdef __CUDACC__
#include "primitives/cuda/warp.cuh"
#endif

namespace plait::detail {

namespace PLAIT_BACKEND {

#ifdef __CUDACC__

/// Runs the test and writes the bitmap and each tile's count. A warp owns a tile of 1,024 indices,
/// and lane w writes the tile's word w.
template <class Test>
__global__ void select_kernel(int64_t count, SelectionView out, const __grid_constant__ Test test) {
  constexpr int batch = 8;
  const int64_t tile = int64_t{blockIdx.x} * 8 + warp_id();
  if (tile >= out.tiles) return;
  const int64_t first = tile * SelectionView::tile;
  const auto left = static_cast<int>(min<int64_t>(count - first, SelectionView::tile));
  uint32_t bits = 0;
  int found = 0;
  for (int word = 0; word * warp_size < left; word += batch) {
    decltype(test(0)) passed[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      passed[i] = test(first + min((word + i) * warp_size + lane_id(), left - 1));
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const bool inside = (word + i) * warp_size + lane_id() < left;
      const uint32_t votes = __ballot_sync(all_lanes, passed[i] && inside);
      if (lane_id() == word + i) bits = votes;
      if constexpr (std::is_same_v<decltype(test(0)), uint32_t>) {
        const int rank = found + __popc(votes & lanes_below());
        if (passed[i] && inside && rank < SelectionView::max_kept)
          out.kept[tile * SelectionView::max_kept + rank] = passed[i];
        found += __popc(votes);
      }
    }
  }
  const uint32_t through = warp_inclusive_sum(__popc(bits));
  out.words[tile * warp_size + lane_id()] = {bits, through - __popc(bits)};
  if (lane_id() == warp_size - 1) out.before[tile] = through;
}

template <class Test>
void mark_tiles(const Operation& op, int64_t count, const SelectionView& out, const Test& test) {
  expect_waitable(op.name(), op.stream());
  launch(op, select_kernel<Test>, {ceil_div<int64_t>(out.tiles, 8), 256}, count, out, test);
}

/// Calls the body for each selected index. A warp owns a tile, and first lists its indices in
/// shared memory, so that all lanes then have work. Tiles go from last to first, because what the
/// test read last may still be in the cache.
template <class Body>
__global__ void selected_kernel(SelectionView chosen, const __grid_constant__ Body body) {
  __shared__ uint16_t lists[8][SelectionView::tile];
  const int64_t tile = chosen.tiles - 1 - (int64_t{blockIdx.x} * 8 + warp_id());
  if (tile < 0) return;
  const int64_t before = chosen.before[tile];
  auto [bits, rank] = chosen.words[tile * warp_size + lane_id()];
  for (; bits != 0; bits &= bits - 1) {
    lists[warp_id()][rank++] = lane_id() * warp_size + __ffs(static_cast<int>(bits)) - 1;
  }
  const auto count = static_cast<int>(__shfl_sync(all_lanes, rank, warp_size - 1));
  __syncwarp();
  for (int i = lane_id(); i < count; i += warp_size) {
    body(before + i, tile * SelectionView::tile + lists[warp_id()][i]);
  }
}

template <class Body>
void for_each_selected(const Operation& op, const Selection& chosen, const Body& body) {
  launch(op, selected_kernel<Body>, {ceil_div<int64_t>(chosen.view.tiles, 8), 256}, chosen.view,
         body);
}

#else

template <class Test>
void mark_tiles(const Operation& op, int64_t count, const SelectionView& out, const Test& test) {
  parallel_for(op.threads(), out.tiles, 16, [&](int64_t begin, int64_t end) {
    const Test local = test;
    for (int64_t tile = begin; tile < end; ++tile) {
      uint32_t before = 0;
      for (int64_t word = tile * 32; word < tile * 32 + 32; ++word) {
        uint32_t bits = 0;
        const int64_t size = min<int64_t>(count - word * 32, 32);
        for (int i = 0; i < size; ++i)
          bits |= static_cast<uint32_t>(local(word * 32 + i) != 0) << i;
        out.words[word] = {bits, before};
        before += popcount(bits);
      }
      out.before[tile] = before;
    }
  });
}

template <class Body>
void for_each_selected(const Operation& op, const Selection& chosen, const Body& body) {
  parallel_for(op.threads(), chosen.view.tiles, 16, [&](int64_t begin, int64_t end) {
    const Body local = body;
    int64_t rank = chosen.view.before[begin];
    for (int64_t word = begin * 32; word < end * 32; ++word) {
      for (uint32_t bits = chosen.view.words[word].bits; bits != 0; bits &= bits - 1) {
        local(rank++, word * 32 + __builtin_ctz(bits));
      }
    }
  });
}

#endif

/// Returns the indices below `count` that pass `test`. It waits for their number, and may run the
/// test twice for the same index.
template <class Test>
Selection select(const Operation& op, int64_t count, const Test& test) {
  const int64_t tiles = count / SelectionView::tile + 1;
  const bool keeps = std::is_same_v<decltype(test(0)), uint32_t> && op.device().is_cuda();
  Selection chosen{op.scratch<int64_t>((keeps ? 33 + SelectionView::max_kept / 2 : 33) * tiles + 1),
                   {}};
  chosen.view = {reinterpret_cast<SelectionView::Word*>(chosen.memory.data()),
                 chosen.memory.data() + 32 * tiles, tiles};
  if (keeps) chosen.view.kept = reinterpret_cast<uint32_t*>(chosen.view.before + tiles + 1);
  mark_tiles(op, count, chosen.view, test);
  exclusive_scan(op, chosen.view.before, tiles + 1);
  chosen.count = op.read(chosen.view.before + tiles);
  return chosen;
}

}  // namespace PLAIT_BACKEND
}  // namespace plait::detail
