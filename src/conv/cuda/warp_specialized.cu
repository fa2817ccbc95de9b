// The warp-specialized kernels whose blocks work alone, on a pair of tiles.
#include "conv/cuda/warp_specialized.cuh"

namespace plait::detail::conv::cuda {

void multiply_pairs(const Operation& op, const PackedGemm& product) {
  launch_warp_specialized<Division::none>(op, product);
}

}  // namespace plait::detail::conv::cuda
