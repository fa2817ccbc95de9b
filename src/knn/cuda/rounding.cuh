// Centres, scales and rounds points to the float16 operands that scores.hpp describes.
#pragma once

#include "core/half.hpp"
#include "knn/cuda/filter_plan.hpp"
#include "knn/cuda/sorting_networks.cuh"
#include "knn/filter_bound.hpp"

namespace plait::detail::neighbors::cuda {

inline constexpr int frame_threads = 1024;
inline constexpr int rounding_warps = 4;
inline constexpr int fragment_rows = 16;

/// Returns the error model of float16. `move` is the largest that rounding_kernel measured for the
/// rows in question.
PLAIT_INLINE Rounding half_rounding(int dims, float move) {
  return {.eta = move + 0x1p-22,
          .step = 0x1p-24,
          .gamma = (steps_of(dims) * step_columns + 2) * 0x1p-23};
}

/// The value that has the given rank among the lanes' values, none of them NaN.
template <class T>
__device__ __forceinline__ T ranked(T value, int wanted) {
  int rank = 0;
#pragma unroll 8
  for (int lane = 0; lane < warp_size; ++lane) {
    rank += comes_before(__shfl_sync(all_lanes, value, lane), lane, value, lane_id()) ? 1 : 0;
  }
  const unsigned holder = __ballot_sync(all_lanes, rank == wanted);
  return __shfl_sync(all_lanes, value, __ffs(static_cast<int>(holder)) - 1);
}

/// Chooses the centre and scale, in one block, with a lane for each sampled row and a warp for each
/// column. The centre is the median. The scale puts all but the widest row within 16, which leaves
/// room for 4,000 times that.
template <class T>
__global__ void __launch_bounds__(frame_threads)
    frame_kernel(Rows<T> references, T* frame, float* largest_move) {
  static_assert(frame_samples == warp_size);
  __shared__ T widths[frame_threads / warp_size][warp_size];
  const T* row = references[frame_sample(lane_id(), references.count)];
  T width = 0;
  for (int axis = warp_id(); axis < references.dims; axis += frame_threads / warp_size) {
    const T value = isfinite(row[axis]) ? row[axis] : 0;
    const T centre = ranked(value, warp_size / 2);
    if (lane_id() == 0) frame[axis] = centre;
    width = max(width, fabs(value - centre));
  }
  widths[warp_id()][lane_id()] = width;
  __syncthreads();
  if (warp_id() > 0) return;
  for (const auto& others : widths) width = max(width, others[lane_id()]);
  width = ranked(width, warp_size - 2);
  if (lane_id() > 0) return;
  frame[references.dims] = scale_for<T>(width, 16);
  *largest_move = 0;
}

/// A warp rounds 16 rows, and four lanes share a row. Place i holds row `order.row_at(i)`, or is
/// padding from `order.count` on.
///
/// `moves` gets how far rounding moved a row, over its length: each query's, or the references'
/// largest. A row that overflows float16 is "wild": it becomes zeros, with a norm of -infinity.
/// Padding, and a row that is not finite and so is nobody's neighbour, become zeros with a norm of
/// infinity.
template <class T, bool AsQueries>
__global__ void __launch_bounds__(rounding_warps* warp_size)
    rounding_kernel(Rows<T> points, StridedOrder order, const T* __restrict__ frame,
                    uint4* __restrict__ operands, float* __restrict__ half_norms, float* moves) {
  const int dims = points.dims;
  const int steps = steps_of(dims);
  const int64_t first =
      int64_t{blockIdx.x} * score_tile + warp_id() * fragment_rows + lane_id() / 4;
  uint4* to = operands + int64_t{blockIdx.x} * steps * blockDim.x + thread_id();
  const T scale = AsQueries ? -frame[dims] : frame[dims];
  const T* rows[2];
  for (int i = 0; i < 2; ++i) rows[i] = points[order.row_at(first + 8 * i)];
  bool finite[2] = {first < order.count, first + 8 < order.count};
  bool blank[2] = {!finite[0], !finite[1]};
  float norms[2];
  float moved[2];

  for (bool again = false;; again = true) {
    double sums[2] = {};
    float residues[2] = {};
#pragma unroll 2
    for (int step = 0; step < steps; ++step) {
      uint32_t words[2][2] = {};
#pragma unroll
      for (int i = 0; i < 2; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int axis = step * step_columns + lane_id() % 4 * 4 + j;
          const int held = min(axis, dims - 1);
          const T value = rows[i][held];
          finite[i] &= isfinite(value);
          const T scaled = axis < dims && !blank[i] ? (value - frame[held]) * scale : 0;
          const auto rounded = downcast<Float16>(scaled);
          const auto residue = static_cast<float>(scaled - upcast(rounded));
          residues[i] = fused(residue, residue, residues[i]);
          sums[i] += upcast(rounded) * upcast(rounded);  // the square is exact
          words[i][j / 2] |= uint32_t{rounded.bits} << (j % 2 * 16);
        }
      }
      uint4* piece = to + int64_t{step} * blockDim.x;
      if constexpr (AsQueries) {
        *piece = {words[0][0], words[1][0], words[0][1], words[1][1]};
      } else {
        auto* matrices = reinterpret_cast<uint32_t*>(piece - lane_id()) + lane_id();
#pragma unroll
        for (int i = 0; i < 4; ++i) matrices[i * warp_size] = words[i / 2][i % 2];
      }
    }
    if (again) break;
    bool overflowed = false;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      for (const int mask : {1, 2}) {
        sums[i] += __shfl_xor_sync(all_lanes, sums[i], mask);
        residues[i] += __shfl_xor_sync(all_lanes, residues[i], mask);
      }
      const bool sound = (__ballot_sync(all_lanes, !finite[i]) >> (lane_id() / 4 * 4) & 15) == 0;
      blank[i] |= !isfinite(sums[i]);
      overflowed |= !isfinite(sums[i]);
      // The extra 1% covers the sum's own rounding, and measuring against the rounded length.
      const float ratio = 1.01F * sqrtf(residues[i] / static_cast<float>(sums[i]));
      moved[i] = blank[i] || sums[i] == 0 ? 0 : fminf(ratio, 0x1p-11F);
      norms[i] = !sound     ? infinity<float>
                 : blank[i] ? -infinity<float>
                            : static_cast<float>(sums[i] / 2);
    }
    if (!__any_sync(all_lanes, overflowed)) break;
  }
  if (!AsQueries) {
    const int warp_move = warp_max(__float_as_int(fmaxf(moved[0], moved[1])));
    auto* largest = reinterpret_cast<int*>(moves);
    if (lane_id() == 0 && warp_move > __ldcg(largest)) atomicMax(largest, warp_move);
  }
  if (lane_id() % 4 != 0) return;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    half_norms[first + 8 * i] = norms[i];
    if (AsQueries) moves[first + 8 * i] = moved[i];
  }
}

}  // namespace plait::detail::neighbors::cuda
