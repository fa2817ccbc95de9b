// The tilings of the implicit GEMM and wgrad on plain fused multiply-adds (SIMT), by block width.
//
// They are ImplicitGemmTiling<T, N, DepthBytes, WarpsM, WarpsN, Stages, Blocks> and WgradTiling<T,
// M, N, Depth, WarpsM, WarpsN, Stages, Blocks> (see shared_tiles.cuh).
#include "conv/cuda/fma.cuh"

#include "conv/cuda/implicit_gemm.cuh"
#include "conv/cuda/kernels.hpp"
#include "conv/cuda/wgrad.cuh"

namespace plait::detail::conv::cuda {

void multiply_fma(const Operation& op, const PackedGemm& product) {
  const int width = product.layout.width;
  if (product.dtype == DType::float64) {
    launch_tiled<FmaDotPolicy<ImplicitGemmTiling<double, 32, 64, 4, 1, 3, 3>>>(op, product);
  } else if (width <= 32) {
    launch_tiled<FmaDotPolicy<ImplicitGemmTiling<float, 32, 64, 4, 1, 3, 4>>>(op, product);
  } else {
    launch_tiled<FmaDotPolicy<ImplicitGemmTiling<float, 64, 64, 4, 1, 3, 3>>>(op, product);
  }
}

void multiply_fma(const Operation& op, const Wgrad& product, int width) {
  if (product.dtype == DType::float64) {
    launch_tiled<FmaOuterPolicy<WgradTiling<double, 32, 32, 32, 4, 1, 3, 4>>>(op, product);
  } else if (width <= 32) {
    launch_tiled<FmaOuterPolicy<WgradTiling<float, 32, 32, 32, 2, 1, 3, 8>>>(op, product);
  } else if (width == 64) {
    launch_tiled<FmaOuterPolicy<WgradTiling<float, 64, 64, 32, 4, 1, 3, 4>>>(op, product);
  } else {
    launch_tiled<FmaOuterPolicy<WgradTiling<float, 128, 128, 16, 4, 2, 4, 2>>>(op, product);
  }
}

}  // namespace plait::detail::conv::cuda
