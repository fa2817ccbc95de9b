// The GPU's kernels, and the choice among them. It needs no CUDA headers.
#pragma once

#include "conv/split.hpp"

namespace plait::detail::cuda {

/// One thread for each output channel. It serves everything, and suits narrow groups.
void multiply_direct(const Operation& op, const GatherProduct& product);
void multiply_direct(const Operation& op, const OuterProduct& product);

}  // namespace plait::detail::cuda
