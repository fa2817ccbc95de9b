// bf16x3: a float32 GEMM on sm_90a's tensor cores, as six products of bfloat16 parts (see
// conv/bf16x3.hpp). It is an MMA policy for implicit_gemm.cuh and wgrad.cuh, in which a warpgroup
// owns 64 rows of the block's sums.
//
// Tensor cores truncate as they add, which would bias a long sum. So each step starts from zero,
// takes its smallest products first, and is then added to the sums with rounding. Ootomo and Yokota
// describe this remedy in "Recovering single precision accuracy from Tensor Cores" (2022).
//
// The tilings are ImplicitGemmTiling<T, N, DepthBytes, WarpsM, WarpsN, Stages, Blocks> and
// WgradTiling<T, M, N, Depth, WarpsM, WarpsN, Stages, Blocks> (see shared_tiles.cuh).
#include "conv/bf16x3.hpp"

#include "conv/cuda/implicit_gemm.cuh"
#include "conv/cuda/kernels.hpp"
#include "conv/cuda/wgmma.cuh"
#include "conv/cuda/wgrad.cuh"

namespace plait::detail::conv::cuda {
namespace {

template <class Shape>
struct Bf16x3Policy : WgmmaPolicy<Shape, 0> {
  using Base = WgmmaPolicy<Shape, 0>;
  using A = typename Shape::A;
  using B = typename Shape::B;
  using Stored = float;
  static constexpr int parts = bf16x3_parts;
  static constexpr int stage_bytes = parts * Shape::stage_bytes;
  static_assert(Base::bands == 1);

  float step[Base::width / 2] = {};
  bool started = false;

  __device__ __forceinline__ void multiply(const char* stage, uint32_t slices) {
    const int warp = __shfl_sync(all_lanes, warp_id(), 0);
    const int slice = warp % Shape::warps_m / 4 * 4;
    started = Shape::transposed || __any_sync(all_lanes, (slices >> slice & 15U) != 0);
    if (!started) return;
    const uint32_t tile = shared_address(stage);
    const uint64_t a = Base::template describe<A>(tile, slice * slice_rows);
    const uint64_t b =
        Base::template describe<B>(tile + parts * A::bytes, warp / Shape::warps_m * Base::width);
    wgmma_fence();
#pragma unroll
    for (int order = parts - 1; order >= 0; --order) {
#pragma unroll
      for (int part = 0; part <= order; ++part) {
#pragma unroll
        for (int k = 0; k < Shape::depth * Shape::size / (2 * piece_bytes); ++k) {
          const uint64_t x = a + part * (A::bytes >> 4) + k * Base::template advance<A>;
          const uint64_t y = b + (order - part) * (B::bytes >> 4) + k * Base::template advance<B>;
          if (order == parts - 1 && part == 0 && k == 0) {
            wgmma<BFloat16, Shape::transposed, false>(step, x, y);
          } else {
            wgmma<BFloat16, Shape::transposed>(step, x, y);
          }
        }
      }
    }
    wgmma_commit();
  }

  __device__ __forceinline__ void settle() {
    Base::settle();
    if (!started) return;
#pragma unroll
    for (int i = 0; i < Base::width / 2; ++i) {
      cuda::settle(step[i]);
      this->sums[0][i] += step[i];
    }
  }
};

}  // namespace

void multiply_bf16x3(const Operation& op, const PackedGemm& product) {
  const int width = product.layout.width;
  if (width <= 64) {
    launch_tiled<Bf16x3Policy<ImplicitGemmTiling<BFloat16, 64, 64, 8, 1, 3, 2>>>(op, product);
  } else {
    launch_tiled<Bf16x3Policy<ImplicitGemmTiling<BFloat16, 128, 128, 8, 1, 2, 1>>>(op, product);
  }
}

void multiply_bf16x3(const Operation& op, const Wgrad& product, int width) {
  if (width <= 64) {
    launch_tiled<Bf16x3Policy<WgradTiling<BFloat16, 64, 64, 64, 4, 1, 2, 2>>>(op, product);
  } else {
    launch_tiled<Bf16x3Policy<WgradTiling<BFloat16, 128, 128, 32, 8, 1, 4, 1>>>(op, product);
  }
}

}  // namespace plait::detail::conv::cuda
