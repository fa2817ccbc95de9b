// What the MMA policies share. A policy multiplies a pair of tiles in shared memory into a block's
// sums, and implicit_gemm.cuh and wgrad.cuh take any policy.
//
// For each step the main loop calls `begin_step` and `multiply`, and an asynchronous policy's
// `settle` then waits for the multiplication. After the last step, `finish` completes the sums.
#pragma once

#include "conv/cuda/shared_tiles.cuh"

namespace plait::detail::conv::cuda {

/// The accumulator fragments, laid out as the tensor cores hold them. A warp has bands of 16 rows,
/// `BandStride` apart. In every 8 columns of a band, a thread has two adjacent columns of two rows.
template <class Shape, int BandStride = slice_rows>
struct Fragments : Shape {
  using Sum = SumOf<typename Shape::T>;
  static constexpr int bands = Shape::m / Shape::warps_m / slice_rows;
  static constexpr int width = Shape::n / Shape::warps_n;
  /// How many multiplications may still be reading their tiles when `settle` returns.
  static constexpr int lag = 0;
  /// Whether tiles are read through the asynchronous proxy (wgmma), which also allows bulk copies.
  static constexpr bool asynchronous = false;

  Sum sums[bands][width / 2] = {};

  __device__ static int first_row() {
    return warp_id() % Shape::warps_m * (BandStride == slice_rows ? bands : 1) * slice_rows;
  }
  __device__ static int first_column() { return warp_id() / Shape::warps_m * width; }
  __device__ static int row_of(int band, int half) {
    return first_row() + band * BandStride + half * 8 + lane_id() / 4;
  }
  /// Whether this warp has rows in one of `slices`.
  __device__ static bool has_any(uint32_t slices) {
    return Shape::transposed || (slices >> first_row() / slice_rows & low_bits(bands)) != 0;
  }

  __device__ void settle() {}
  __device__ void finish() {}

  /// Calls visit(row, column, sum, sum of the next column) for each pair of this thread's sums.
  template <class Visit>
  __device__ __forceinline__ void for_each_pair(const Visit& visit) const {
#pragma unroll
    for (int band = 0; band < bands; ++band) {
#pragma unroll
      for (int i = 0; i < width / 2; i += 2) {
        visit(row_of(band, i / 2 % 2), first_column() + i / 4 * 8 + lane_id() % 4 * 2,
              sums[band][i], sums[band][i + 1]);
      }
    }
  }
};

/// Makes a step's finished copies visible to the multiplications of the whole block.
template <class MmaPolicy>
__device__ __forceinline__ void publish_tiles() {
  if constexpr (MmaPolicy::asynchronous) fence_proxy_async();
  __syncthreads();
}

}  // namespace plait::detail::conv::cuda
