// The MMA policy of wgmma, for sm_90a. A warpgroup of four warps multiplies 64 rows together,
// straight from shared memory. A float is multiplied as TF32.
#pragma once

#include "conv/cuda/mma_policy.cuh"
#include "primitives/cuda/ptx/wgmma.cuh"

namespace plait::detail::conv::cuda {

template <class Shape, int Lag>
struct WgmmaPolicy : Fragments<Shape, Shape::warps_m * slice_rows> {
  using Base = Fragments<Shape, Shape::warps_m * slice_rows>;
  static constexpr int lag = Lag;
  static constexpr bool asynchronous = true;
  static constexpr int shared_limit = hopper_shared_bytes;
  static_assert(Shape::warps_m % 4 == 0);

  __device__ WgmmaPolicy() { pin(this->sums); }

  /// Returns the wgmma descriptor of a tile, from the product's row (or column) `first` on.
  template <class Tile>
  __device__ __forceinline__ static uint64_t describe(uint32_t tile, int first) {
    return wgmma_descriptor<Tile, Shape::transposed>(
        tile + (Shape::transposed ? Tile::offset(0, first * Shape::size / piece_bytes)
                                  : first * Tile::panel_width));
  }

  /// What one instruction's depth adds to a descriptor.
  template <class Tile>
  static constexpr int advance = Shape::transposed ? Tile::panel_width : 2;

  __device__ __forceinline__ void multiply(const char* stage, uint32_t slices) {
    using A = typename Shape::A;
    using B = typename Shape::B;
    // The shuffle tells the compiler that a warp agrees on it.
    const int warp = __shfl_sync(all_lanes, warp_id(), 0);
    const uint32_t tile = shared_address(stage);
    const uint64_t b = describe<B>(tile + A::bytes, warp / Shape::warps_m * Base::width);
#pragma unroll
    for (int band = 0; band < Base::bands; ++band) {
      const int slice = warp % Shape::warps_m / 4 * 4 + band * Shape::warps_m;
      if (!Shape::transposed && Lag == 0 && !__any_sync(all_lanes, (slices >> slice & 15U) != 0))
        continue;
      const uint64_t a = describe<A>(tile, slice * slice_rows);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < Shape::depth * Shape::size / (2 * piece_bytes); ++k) {
        wgmma<typename Shape::T, Shape::transposed>(this->sums[band], a + k * advance<A>,
                                                    b + k * advance<B>);
      }
      if (Lag == 0 || band + 1 == Base::bands) {
        wgmma_commit();
      }
    }
  }

  __device__ __forceinline__ void settle() { wgmma_wait<Lag>(); }

  __device__ __forceinline__ void finish() {
    wgmma_wait<0>();
    pin(this->sums);
  }
};

}  // namespace plait::detail::conv::cuda
