// The SIMD entry point of pooling over a kernel map.
#pragma once

#include "pooling/problems.hpp"

namespace plait::detail::pooling::cpu {

/// Pools the targets [begin, end).
template <class Isa>
void pool_targets(Isa, const Operands& operands, const Windows& windows, int32_t* argmax,
                  int64_t begin, int64_t end);

}  // namespace plait::detail::pooling::cpu
