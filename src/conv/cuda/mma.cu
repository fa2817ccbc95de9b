// The tilings of mma.sync. Each fits the 99 kB of shared memory that every GPU from sm_80 on has.
// The template arguments of the tilings are listed in shared_tiles.cuh.
#include "conv/cuda/mma.cuh"

#include "conv/cuda/implicit_gemm.cuh"
#include "conv/cuda/kernels.hpp"
#include "conv/cuda/wgrad.cuh"

namespace plait::detail::conv::cuda {

void multiply_mma(const Operation& op, const PackedGemm& product) {
  if (has_short_rows(product)) return multiply_short_rows(op, product);
  const int width = product.layout.width;
  visit_tensor_type(product.dtype, [&]<class T>(T) {
    if (width <= 32) {
      launch_tiled<MmaSyncPolicy<ImplicitGemmTiling<T, 32, 64, 4, 1, 3, 6>>>(op, product);
    } else if (width == 64) {
      launch_tiled<MmaSyncPolicy<ImplicitGemmTiling<T, 64, 128, 4, 1, 2, 4>>>(op, product);
    } else if (width == 128 && product.layout.chunk_bytes == 128) {
      launch_tiled<PipelinedMmaPolicy<ImplicitGemmTiling<T, 128, 128, 2, 2, 2, 2>>>(op, product);
    } else if (width == 128) {
      launch_tiled<PipelinedMmaPolicy<ImplicitGemmTiling<T, 128, 64, 2, 2, 4, 2>>>(op, product);
    } else {
      launch_tiled<PipelinedMmaPolicy<ImplicitGemmTiling<T, 256, 128, 2, 4, 2, 1>>>(op, product);
    }
  });
}

void multiply_mma(const Operation& op, const Wgrad& product, int width) {
  visit_half_type(product.dtype, [&]<class T>(T) {
    if (width <= 32) {
      launch_tiled<MmaSyncPolicy<WgradTiling<T, 32, 32, 128, 2, 2, 3, 4>>>(op, product);
    } else if (width == 64) {
      launch_tiled<MmaSyncPolicy<WgradTiling<T, 64, 64, 64, 2, 2, 3, 4>>>(op, product);
    } else if (width == 128) {
      launch_tiled<MmaSyncPolicy<WgradTiling<T, 128, 128, 32, 2, 2, 4, 2>>>(op, product);
    } else {
      launch_tiled<PipelinedMmaPolicy<WgradTiling<T, 128, 256, 64, 2, 4, 2, 1>>>(op, product);
    }
  });
}

}  // namespace plait::detail::conv::cuda
