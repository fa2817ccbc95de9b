// The kernels and tilings of the implicit GEMM and wgrad on wgmma, by block width.
//
// They are ImplicitGemmTiling<T, N, DepthBytes, WarpsM, WarpsN, Stages, Blocks> and WgradTiling<T,
// M, N, Depth, WarpsM, WarpsN, Stages, Blocks> (see shared_tiles.cuh). WgmmaPolicy's last argument
// is how many multiplications may stay in flight.
#include "conv/cuda/wgmma.cuh"

#include "conv/cuda/implicit_gemm.cuh"
#include "conv/cuda/kernels.hpp"
#include "conv/cuda/wgrad.cuh"

namespace plait::detail::conv::cuda {
namespace {

/// With few tiles, the one with the most taps decides the time, and so its work is divided.
void multiply_warp_specialized(const Operation& op, const PackedGemm& product) {
  const int width = product.layout.width;
  const int64_t blocks = product.tiles.tiles() * product.channels.groups *
                         ceil_div(product.channels.out, min(width, 128));
  const int64_t room = limits_of(op.device()).multiprocessors;
  const bool can_multicast = width >= 128 && product.layout.chunk_bytes == 128;
  if (product.tiles.taps >= min_taps_to_split && blocks <= room * max_waves_by_tap) {
    multiply_by_tap(op, product);
  } else if (can_multicast && blocks <= room * max_waves_by_tile) {
    multiply_by_tile(op, product, 128);
  } else if (width == 256) {
    multiply_by_tile(op, product, 256);
  } else {
    multiply_pairs(op, product);
  }
}

}  // namespace

void multiply_wgmma(const Operation& op, const PackedGemm& product) {
  const int width = product.layout.width;
  if (has_short_rows(product)) return multiply_short_rows(op, product);
  if (width <= 32) {
    visit_tensor_type(product.dtype, [&]<class T>(T) {
      launch_tiled<WgmmaPolicy<ImplicitGemmTiling<T, 32, 64, 4, 1, 3, 6>, 0>>(op, product);
    });
  } else if (size_of(product.dtype) == 2) {
    multiply_warp_specialized(op, product);
  } else if (width == 64) {
    launch_tiled<WgmmaPolicy<ImplicitGemmTiling<float, 64, 128, 4, 1, 2, 4>, 0>>(op, product);
  } else if (width == 128) {
    launch_tiled<WgmmaPolicy<ImplicitGemmTiling<float, 128, 128, 8, 1, 3, 2>, 0>>(op, product);
  } else {
    launch_tiled<WgmmaPolicy<ImplicitGemmTiling<float, 256, 128, 8, 1, 4, 1>, 1>>(op, product);
  }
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
