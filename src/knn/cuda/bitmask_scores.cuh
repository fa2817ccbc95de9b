// The GEMM of the bitmask filter: a warp's 32 queries, in registers, times a tile of references.
//
// Four lanes share a row of accumulators, and a lane has four rows. It *owns* one of those.
#pragma once

#include "knn/cuda/rounding.cuh"
#include "knn/cuda/scores_wgmma.cuh"
#include "primitives/cuda/ptx/wgmma.cuh"

namespace plait::detail::neighbors::cuda::bitmask {

/// A lane's rows, and its places of a tile in each.
inline constexpr int rows = 4;
inline constexpr int places = score_tile / 4;

struct RoundedReferences {
  const float* frame;
  const uint4* operands;
  const float* half_norms;
  const float* largest_move;
};

/// Returns the value of the lane that owns one of this lane's rows.
template <class T>
__device__ __forceinline__ T of_row(T own, int row) {
  return __shfl_sync(all_lanes, own, row, rows);
}

/// Combines the four lanes' values of each row, and returns the result for the lane's own row.
template <class Value, class Combine>
__device__ __forceinline__ auto join_rows(const Value& value, const Combine& combine) {
  const auto trade = [&](auto first, auto second, int mask) {
    const bool upper = (lane_id() & mask) != 0;
    return combine(upper ? second : first,
                   __shfl_xor_sync(all_lanes, upper ? first : second, mask));
  };
  const auto low = trade(value(0), value(1), 1);
  return trade(low, trade(value(2), value(3), 1), 2);
}

__device__ __forceinline__ float least_of_rows(const float (&values)[rows]) {
  return join_rows([&](int row) { return values[row]; },
                   [](float a, float b) { return fminf(a, b); });
}

/// A warp's queries from `first` on, rounded and negated. Those that do not fit are zeros.
template <int Steps>
struct QueryFragments {
  uint32_t words[2][Steps][4];
  /// The measures of the lane's own query.
  RowRounder own;

  __device__ __forceinline__ QueryFragments(const Clouds& queries, int64_t first,
                                            const float* frame) {
    const int dims = queries.dims;
    const bool whole = has_whole_fours(queries);
    Pack<float, 4> values[rows][Steps];
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      const int64_t query = min(first + row * 8 + lane_id() / 4, queries.count() - 1);
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        values[row][step] = load_four(queries.rows<float>()[query], axis_at(step), dims, whole);
      }
    }
    RowRounder rounders[rows];
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      const auto centre = load_four(frame, axis_at(step), dims, dims % 4 == 0);
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        const uint2 pairs = rounders[row].round(values[row][step], centre, -frame[dims]);
        words[row / 2][step][row % 2] = pairs.x;
        words[row / 2][step][row % 2 + 2] = pairs.y;
      }
    }
    const auto add = [](auto a, auto b) { return a + b; };
    own.squares = join_rows([&](int row) { return rounders[row].squares; }, add);
    own.residues = join_rows([&](int row) { return rounders[row].residues; }, add);
    own.faults = join_rows([&](int row) { return rounders[row].faults; }, add);
    const unsigned fitting = __ballot_sync(all_lanes, own.fits()) >> lane_id() / rows * rows;
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if ((fitting >> row & 1) != 0) continue;
#pragma unroll
      for (auto& step : words[row / 2]) step[row % 2] = step[row % 2 + 2] = 0;
    }
  }

  static __device__ __forceinline__ int axis_at(int step) {
    return step * step_columns + lane_id() % 4 * 4;
  }

  /// Calls visit(row, place, product, half_norm) for the lane's part of a tile, in order of places.
  template <class Visit>
  __device__ __forceinline__ void multiply_resident(
      [[maybe_unused]] const RoundedReferences& references, [[maybe_unused]] int tile,
      [[maybe_unused]] const Visit& visit) const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    constexpr int step_bytes = 4 * warp_size * piece_bytes;
    const uint32_t operands =
        (shared_address(references.operands) & 0x3FFFF) + tile * Steps * step_bytes;
    const auto* const norms =
        reinterpret_cast<const float2*>(references.half_norms + tile * score_tile) + lane_id() % 4;
#pragma unroll
    for (int m = 0; m < 2; ++m) {
      const auto fragment = [&](int step) {
        const uint32_t* own = words[m][step];
        return uint4{own[0], own[1], own[2], own[3]};
      };
      float sums[8][4] = {};
      wgmma_fence();
      start_product<false>(sums, fragment(0), operands);
#pragma unroll
      for (int step = 1; step < Steps; ++step)
        start_product<true>(sums, fragment(step), operands + step * step_bytes);
      wgmma_commit();
      wgmma_wait<0>();
      pin(sums);
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        const float2 pair = norms[n * 4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
          visit(2 * m + i / 2, 2 * n + i % 2, sums[n][i], i % 2 == 0 ? pair.x : pair.y);
      }
    }
#endif
  }

  /// Does the same for references in global memory.
  template <class Visit>
  __device__ __forceinline__ void multiply(const RoundedReferences& references, int tile,
                                           const Visit& visit) const {
    const uint4* const operands = references.operands + tile * Steps * 4 * warp_size + lane_id();
    const auto* const norms =
        reinterpret_cast<const float2*>(references.half_norms + tile * score_tile) + lane_id() % 4;
#pragma unroll
    for (int fragment = 0; fragment < 4; ++fragment) {
      float sums[2][2][4] = {};
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        const uint4 b = __ldg(operands + (step * 4 + fragment) * warp_size);
#pragma unroll
        for (int m = 0; m < 2; ++m) {
          mma<Float16>(sums[m][0], words[m][step], b.x, b.y);
          mma<Float16>(sums[m][1], words[m][step], b.z, b.w);
        }
      }
#pragma unroll
      for (int n = 0; n < 2; ++n) {
        const float2 pair = __ldg(norms + (2 * fragment + n) * 4);
#pragma unroll
        for (int row = 0; row < rows; ++row) {
          visit(row, 4 * fragment + 2 * n, sums[row / 2][n][row % 2 * 2], pair.x);
          visit(row, 4 * fragment + 2 * n + 1, sums[row / 2][n][row % 2 * 2 + 1], pair.y);
        }
      }
    }
  }
};

}  // namespace plait::detail::neighbors::cuda::bitmask
