// The tilings of the implicit GEMM and wgrad on wgmma, by block width.
//
// They are ImplicitGemmTiling<T, N, DepthBytes, WarpsM, WarpsN, Stages, Blocks> and WgradTiling<T,
// M, N, Depth, WarpsM, WarpsN, Stages, Blocks> (see shared_tiles.cuh). WgmmaPolicy's last argument
// is how many multiplications may stay in flight.
#include "conv/cuda/wgmma.cuh"

#include "conv/cuda/implicit_gemm.cuh"
#include "conv/cuda/kernels.hpp"
#include "conv/cuda/wgrad.cuh"

namespace plait::detail::conv::cuda {

void multiply_wgmma(const Operation& op, const PackedGemm& product) {
  const int width = product.layout.width;
  const bool is_half = size_of(product.dtype) == 2;
  if (product.shortcut.input != nullptr) return multiply_warp_specialized(op, product, width);
  const bool can_narrow = is_half && product.layout.chunk_bytes == 128 && width >= 128;
  const int64_t blocks =
      product.tiles.tiles() * product.channels.groups * ceil_div(product.channels.out, 128);
  const int64_t room = limits_of(op.device()).multiprocessors;
  if (can_narrow && blocks <= room * small_product_waves) {
    // With few tiles, the one with the most taps decides the time. So it gets more blocks, each
    // with a deep pipeline.
    return visit_half_type(product.dtype, [&]<class T>(T) {
      launch_tiled<WgmmaPolicy<ImplicitGemmTiling<T, 128, 128, 8, 1, 6, 1>, 1>>(op, product);
    });
  }
  if (can_narrow && product.tiles.taps <= max_taps_for_persistence) {
    return multiply_warp_specialized(op, product, 128);
  }
  visit_tensor_type(product.dtype, [&]<class T>(T) {
    if (width <= 32) {
      launch_tiled<WgmmaPolicy<ImplicitGemmTiling<T, 32, 64, 4, 1, 3, 6>, 0>>(op, product);
    } else if (width > 128) {
      launch_tiled<WgmmaPolicy<ImplicitGemmTiling<T, 256, 128, 8, 1, 4, 1>, 1>>(op, product);
    } else if constexpr (sizeof(T) == 2) {
      multiply_warp_specialized(op, product, width);
    } else if (width == 64) {
      launch_tiled<WgmmaPolicy<ImplicitGemmTiling<T, 64, 128, 4, 1, 2, 4>, 0>>(op, product);
    } else {
      launch_tiled<WgmmaPolicy<ImplicitGemmTiling<T, 128, 128, 8, 1, 3, 2>, 0>>(op, product);
    }
  });
}

void multiply_wgmma(const Operation& op, const Wgrad& product, int width) {
  visit_half_type(product.dtype, [&]<class T>(T) {
    if (width <= 64) {
      launch_tiled<WgmmaPolicy<WgradTiling<T, 64, 64, 64, 4, 1, 4, 3>, 0>>(op, product);
    } else if (width == 128) {
      launch_tiled<WgmmaPolicy<WgradTiling<T, 128, 128, 64, 8, 1, 3, 2>, 0>>(op, product);
    } else {
      launch_tiled<WgmmaPolicy<WgradTiling<T, 128, 256, 64, 8, 1, 4, 1>, 1>>(op, product);
    }
  });
}

}  // namespace plait::detail::conv::cuda
