// Queues a plan's kernel on the operation's stream.
#pragma once

#include "core/operation.hpp"
#include "permute/cuda/tiled/plan.hpp"

namespace plait::detail::permutation {

/// Launches a permutation that only moves bits.
void launch_move(const Operation& op, const Problem& problem, const GpuPlan& plan);
/// Launches a permutation that applies an operator, a factor or a change of type.
void launch_transform(const Operation& op, const Problem& problem, const GpuPlan& plan);

}  // namespace plait::detail::permutation
