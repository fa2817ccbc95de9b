// The numeric phase of SpGEMM on the GPU, which needs no scratch and no atomics.
//
// The result's entries are cut into tiles, and a warp owns a tile. It takes the short rows that
// begin there whole, and of a long row the piece that lies in the tile. The columns and the sums of
// that piece are held in shared memory. The warp goes through the row of `a` in order, and each
// lane adds one term of the same row of b, so no two lanes meet at a sum.
#include "core/cuda/launch.cuh"
#include "primitives/cuda/warp.cuh"
#include "sparse/matmul/semirings.hpp"
#include "sparse/spgemm/kernels.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

constexpr int tile = spgemm_piece_entries;

/// The arithmetic of a product in a semiring.
template <class SemiringOps>
struct SemiringTerms {
  using Value = typename SemiringOps::Value;
  TypedProduct<SemiringOps> product;

  __device__ Value zero() const { return product.ops.zero(); }
  __device__ Value step(Value sum, int64_t a_entry, int64_t b_entry) const {
    return product.ops.step(sum, product.a_data()[a_entry], product.b_data()[b_entry]);
  }
  __device__ void store(int64_t entry, Value sum) const {
    product.c_data()[entry] = product.fresh(sum);
  }
};

/// The arithmetic that only notes whether an entry has a term.
struct ReachedTerms {
  using Value = uint32_t;
  uint8_t* reached;

  __device__ Value zero() const { return 0; }
  __device__ Value step(Value, int64_t, int64_t) const { return 1; }
  __device__ void store(int64_t entry, Value sum) const { reached[entry] = sum; }
};

template <class Value>
struct Piece {
  int64_t columns[tile];
  Value sums[tile];
};

/// Sums the entries [first, first + count) of a row. `is_whole` says that no term lies elsewhere.
template <class Terms>
__device__ void sum_piece(const SpgemmProblem& p, IndexArray crd, const Terms& terms, int64_t row,
                          int64_t first, int count, bool is_whole,
                          Piece<typename Terms::Value>& piece) {
  for (int i = lane_id(); i < count; i += warp_size) {
    piece.columns[i] = crd[first + i];
    piece.sums[i] = terms.zero();
  }
  __syncwarp();
  const int64_t a_end = p.a.pos[row + 1];
  for (int64_t a_first = p.a.pos[row]; a_first < a_end; a_first += warp_size) {
    int64_t own_begin = 0;
    int64_t own_end = 0;
    if (a_first + lane_id() < a_end) {
      const int64_t k = p.a.crd[a_first + lane_id()];
      own_begin = p.b.pos[k];
      own_end = p.b.pos[k + 1];
      if (!is_whole) {
        own_begin = p.b.crd.first_above(own_begin, own_end, piece.columns[0] - 1);
        own_end = p.b.crd.first_above(own_begin, own_end, piece.columns[count - 1]);
      }
    }
    for (unsigned left = __ballot_sync(all_lanes, own_begin < own_end); left != 0;
         left &= left - 1) {
      const int lane = lowest_bit(left);
      const int64_t b_begin = __shfl_sync(all_lanes, own_begin, lane);
      const int64_t b_end = __shfl_sync(all_lanes, own_end, lane);
      for (int64_t b_entry = b_begin + lane_id(); b_entry < b_end; b_entry += warp_size) {
        const int64_t column = p.b.crd[b_entry];
        const int at = last_where(0, count - 1, [&](int i) { return piece.columns[i] <= column; });
        if (piece.columns[at] != column) continue;
        piece.sums[at] = terms.step(piece.sums[at], a_first + lane, b_entry);
      }
      __syncwarp();
    }
  }
  for (int i = lane_id(); i < count; i += warp_size) terms.store(first + i, piece.sums[i]);
  __syncwarp();
}

template <class Terms>
__global__ void __launch_bounds__(spgemm_warps* warp_size)
    sum_tiles_kernel(const __grid_constant__ SpgemmProblem problem,
                     const __grid_constant__ BlockRows result, const __grid_constant__ Terms terms,
                     bool masked) {
  extern __shared__ __align__(16) char piece_memory[];
  auto& piece = reinterpret_cast<Piece<typename Terms::Value>*>(piece_memory)[warp_id()];
  const int64_t stride = int64_t{gridDim.x} * spgemm_warps * tile;
  for (int64_t start = (int64_t{blockIdx.x} * spgemm_warps + warp_id()) * tile;
       start < result.entries; start += stride) {
    const int64_t stop = min(start + tile, result.entries);
    for (int64_t entry = start, row = 0; entry < stop; ++row) {
      if (result.pos[row + 1] <= entry) row = result.pos.first_above(row, result.count, entry) - 1;
      const int64_t begin = result.pos[row];
      const int64_t end = result.pos[row + 1];
      const bool is_short = end - begin <= tile;
      const int64_t last = is_short ? end : min(end, stop);
      if (!is_short || begin == entry) {
        sum_piece(problem, result.crd, terms, row, entry, static_cast<int>(last - entry),
                  is_short && !masked, piece);
      }
      entry = last;
    }
  }
}

template <class Terms>
void sum_tiles(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
               const Terms& terms, bool masked) {
  if (result.entries == 0) return;
  const int64_t blocks = ceil_div<int64_t>(result.entries, spgemm_warps * tile);
  launch(op, sum_tiles_kernel<Terms>,
         {min(blocks, Grid::max_blocks), spgemm_warps * warp_size,
          shared_size<Piece<typename Terms::Value>[spgemm_warps]>()},
         problem, result, terms, masked);
}

}  // namespace

void mark_reached(const Operation& op, const SpgemmProblem& problem, const BlockRows& mask,
                  uint8_t* reached) {
  sum_tiles(op, problem, mask, ReachedTerms{reached}, true);
}

void sum_terms(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
               bool masked, const Product& product) {
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    sum_tiles(op, problem, result, SemiringTerms<SemiringOps>{typed}, masked);
  });
}

}  // namespace plait::detail::sparse_ops::cuda
