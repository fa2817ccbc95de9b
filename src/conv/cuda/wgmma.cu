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

void multiply_wgmma(const Operation& op, const ImplicitGemm& product, int width) {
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
