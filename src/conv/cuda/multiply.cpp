#include "conv/cuda/kernels.hpp"

#if PLAIT_HAS_CUDA
namespace plait::detail::cuda {

void multiply(const Operation& op, const GatherProduct& product) { multiply_direct(op, product); }
void multiply(const Operation& op, const OuterProduct& product) { multiply_direct(op, product); }

}  // namespace plait::detail::cuda
#endif
