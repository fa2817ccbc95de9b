// An engine multiplies a pair of staged tiles into a block's sums. The tiled kernels take any.
#pragma once

#include "conv/cuda/shared_tiles.cuh"

namespace plait::detail::conv::cuda {

/// Sums as the tensor cores hold them. A warp has bands of 16 rows, `BandStride` apart; of each
/// 8 columns of a band, a thread has two neighbours in two rows.
template <class Shape, int BandStride = slice_rows>
struct Fragments : Shape {
  using Sum = SumOf<typename Shape::T>;
  static constexpr int bands = Shape::m / Shape::warps_m / slice_rows;
  static constexpr int width = Shape::n / Shape::warps_n;
  /// How many multiplications may still be reading their tiles when `settle` returns.
  static constexpr int lag = 0;
  /// Whether tiles are read by the asynchronous proxy, which has bulk copies too.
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
    return Shape::outer || (slices >> first_row() / slice_rows & low_bits(bands)) != 0;
  }

  __device__ void settle() {}
  __device__ void finish() {}

  /// Calls visit(row, column, sum, next sum).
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

/// Makes a step's finished copies visible to the whole block's engine.
template <class MmaPolicy>
__device__ __forceinline__ void publish_tiles() {
  if constexpr (MmaPolicy::asynchronous) fence_proxy_async();
  __syncthreads();
}

}  // namespace plait::detail::conv::cuda
