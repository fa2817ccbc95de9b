// SpMM on the GPU: CSR times a matrix, and BSR times a vector or a matrix. A thread owns one pack
// of c (up to 16 bytes of adjacent elements) and sums its whole row, so that neighbouring rows read
// the same rows of b at the same time, from the L1 cache. A row longer than a tile is left to
// threads that own a tile of entries each, and later kernels add their parts.
//
// A `Terms` type divides the part of c that a row of blocks covers among `threads` threads. Its
// `sum` adds up a run of entries, and calls put(slot, pack) with the pack's place in that part.
#pragma once

#include "sparse/matmul/cuda/sums.cuh"
#include "sparse/matmul/kernels.hpp"

namespace plait::detail::sparse_ops::cuda {

/// The arguments of the SpMM kernels. RowPlan explains `tile`, `heads` and `tails`.
template <class SemiringOps>
struct SpmmParams {
  using T = typename SemiringOps::Value;
  TypedProduct<SemiringOps> product;
  BlockRows rows;
  RowMap map;
  int64_t tile;
  int64_t tiles;
  /// The elements of c that a row of blocks covers.
  int64_t span;
  /// How many threads share them.
  uint64_t threads;
  T* heads;
  T* tails;
};

/// The Terms of CSR. A thread owns `Size` columns, and has `Depth` rows of b in flight.
template <class Index, int Size, int Depth>
struct EntryTerms {
  static int64_t threads(const BlockRows&, int64_t columns) { return columns / Size; }

  template <class SemiringOps, class Put, class T = typename SemiringOps::Value>
  __device__ __forceinline__ static void sum(const SpmmParams<SemiringOps>& p, int64_t begin,
                                             int count, int64_t thread, const Put& put) {
    const int64_t slot = thread * Size;
    const auto crd = typed_indices<Index>(p.rows.crd);
    const T* b = p.product.b_data() + slot;
    Pack<T, Size> sums = zero_pack<Size>(p.product.ops);
    const auto add = [&]<int Count>(std::integral_constant<int, Count>) {
      T a[Count];
      Pack<T, Size> gathered[Count];
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        gathered[i] = load_pack<Size>(b + crd[begin + i] * p.product.columns);
        a[i] = p.product.a_data()[begin + i];
      }
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        if (!p.product.is_absent(a[i])) step_pack(p.product.ops, sums, a[i], gathered[i]);
      }
      begin += Count;
    };
#pragma unroll 1
    for (; count >= Depth; count -= Depth) add(std::integral_constant<int, Depth>{});
    if (Depth > 4 && (count & 4) != 0) add(std::integral_constant<int, 4>{});
    if ((count & 2) != 0) add(std::integral_constant<int, 2>{});
    if ((count & 1) != 0) add(std::integral_constant<int, 1>{});
    put(slot, sums);
  }
};

/// The main SpMM kernel. Each item of work has `p.threads` threads. The items are the head of each
/// tile, the tail of each tile, and then the rows.
template <class SemiringOps, class Terms>
__global__ void spmm_kernel(const __grid_constant__ SpmmParams<SemiringOps> p) {
  using T = typename SemiringOps::Value;
  pdl_launch_dependents();
  const int64_t number = global_thread(p.product.backwards && p.product.columns == 1);
  const auto item = static_cast<int64_t>(number / p.threads);
  int64_t row = item - 2 * p.tiles;
  int64_t begin = 0;
  int64_t end = 0;
  T* part = nullptr;
  if (row >= 0) {
    if (row >= p.rows.count) return;
    begin = p.rows.pos[row];
    end = p.rows.pos[row + 1];
    if (end - begin > p.tile) return;
  } else {
    const bool is_tail = item >= p.tiles;
    const int64_t tile = is_tail ? item - p.tiles : item;
    const int64_t limit = (tile + 1) * p.tile;
    if (is_tail && limit >= p.rows.entries) return;
    row = p.map.row_at(is_tail ? limit : limit - p.tile);
    begin = p.rows.pos[row];
    end = p.rows.pos[row + 1];
    if (end - begin <= p.tile || (is_tail ? begin >= limit : end > limit)) return;
    begin = max(begin, limit - p.tile);
    end = min(end, limit);
    part = (is_tail ? p.tails : p.heads) + tile * p.span;
  }
  const auto put = [&](int64_t slot, const auto& sums) {
    if (part != nullptr) {
      store_pack(part + slot, sums);
    } else if (row * p.span + slot < p.product.rows * p.product.columns) {
      finish_pack(p.product, row * p.span + slot, sums);
    }
  };
  Terms::sum(p, begin, static_cast<int>(end - begin), number - item * p.threads, put);
}

/// The tiles in a stretch. Where one row passes through a whole stretch, its tails are added
/// beforehand.
inline constexpr int64_t stretch_tiles = 128;

/// `sum` plus every `step`-th tail from tile `first` up to `last`.
template <class SemiringOps, class T>
__device__ __forceinline__ T add_tails(const SpmmParams<SemiringOps>& p, T sum, int64_t slot,
                                       int64_t first, int64_t last, int64_t step = 1) {
#pragma unroll 8
  for (int64_t i = first; i < last; i += step) {
    sum = p.product.ops.add(sum, p.tails[i * p.span + slot]);
  }
  return sum;
}

/// Adds up the tails of each stretch. A thread owns one element of them, and leaves the sum in the
/// first tail.
template <class SemiringOps>
__global__ void spmm_stretches_kernel(const __grid_constant__ SpmmParams<SemiringOps> p) {
  const int64_t first = global_thread() / p.span * stretch_tiles;
  const int64_t last = first + stretch_tiles;
  if (last >= p.tiles) return;
  if (p.rows.pos[p.map.row_at(last * p.tile)] >= (first + 1) * p.tile) return;
  const int64_t slot = global_thread() % p.span;
  auto& sum = p.tails[first * p.span + slot];
  sum = add_tails(p, sum, slot, first + 1, last);
}

/// Adds the parts of the long rows into c. 2^lane_bits threads own the long row that ends in a
/// tile, if there is one.
template <class SemiringOps>
__global__ void spmm_long_rows_kernel(const __grid_constant__ SpmmParams<SemiringOps> p,
                                      int lane_bits, bool stretches) {
  using T = typename SemiringOps::Value;
  const int64_t tile = global_thread() >> lane_bits;
  if (tile == 0) pdl_wait();  // so that this kernel cannot end first
  if (tile >= p.tiles) return;
  const int64_t row = p.map.row_at(tile * p.tile);
  const int64_t begin = p.rows.pos[row];
  const int64_t end = p.rows.pos[row + 1];
  if (end - begin <= p.tile || end > (tile + 1) * p.tile) return;
  pdl_wait();
  const int64_t span = min(p.span, p.product.rows * p.product.columns - row * p.span);
  const int64_t first = begin / p.tile;
  const int64_t low = stretches ? min(ceil_div(first, stretch_tiles) * stretch_tiles, tile) : tile;
  const int64_t high = max(tile / stretch_tiles * stretch_tiles, low);
  for (int64_t slot = global_thread() - (tile << lane_bits); slot < span; slot += 1 << lane_bits) {
    T sum = add_tails(p, p.heads[tile * p.span + slot], slot, first, low);
    sum = add_tails(p, sum, slot, low, high, stretch_tiles);
    sum = add_tails(p, sum, slot, high, tile);
    p.product.finish(row * p.span + slot, sum);
  }
}

template <class Terms, class SemiringOps>
void launch_spmm(const Operation& op, const TypedProduct<SemiringOps>& product,
                 const BlockRows& rows, const RowPlan& plan) {
  using T = typename SemiringOps::Value;
  const SpmmParams<SemiringOps> p{product,
                                  rows,
                                  plan.map,
                                  plan.tile,
                                  rows.entries > plan.tile ? ceil_div(rows.entries, plan.tile) : 0,
                                  rows.height * product.columns,
                                  static_cast<uint64_t>(Terms::threads(rows, product.columns)),
                                  static_cast<T*>(plan.heads),
                                  static_cast<T*>(plan.tails)};
  launch(op, spmm_kernel<SemiringOps, Terms>,
         grid_for((2 * p.tiles + rows.count) * p.threads, product_threads), p);
  if (p.tiles == 0) return;
  // For a single column, the launch would cost more than it saves on all but the longest rows.
  const bool stretches = product.columns > 1 && p.tiles > stretch_tiles;
  if (stretches)
    launch(op, spmm_stretches_kernel<SemiringOps>, grid_for(p.tiles / stretch_tiles * p.span, 256),
           p);
  const int lane_bits = min(bit_length((p.span - 1) / 2), 10);
  launch_pdl(op, spmm_long_rows_kernel<SemiringOps>, grid_for(p.tiles << lane_bits, 256), p,
             lane_bits, stretches);
}

}  // namespace plait::detail::sparse_ops::cuda
