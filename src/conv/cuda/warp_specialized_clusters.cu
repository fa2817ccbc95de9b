// The warp-specialized kernels whose blocks work in clusters of two.
#include "conv/cuda/warp_specialized.cuh"

namespace plait::detail::conv::cuda {

void multiply_by_tile(const Operation& op, const PackedGemm& product, int width) {
  width == 256 ? launch_warp_specialized<Division::by_tile, 256, 128>(op, product)
               : launch_warp_specialized<Division::by_tile, 128, 128>(op, product);
}

void multiply_by_tap(const Operation& op, const PackedGemm& product) {
  launch_warp_specialized<Division::by_tap>(op, product);
}

}  // namespace plait::detail::conv::cuda
