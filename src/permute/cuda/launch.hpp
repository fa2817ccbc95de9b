// Queues a plan's kernel on the operation's stream.
#pragma once

#include "core/operation.hpp"
#include "permute/cuda/axpby/plan.hpp"

namespace plait::detail::permutation {

/// Launches a permutation that only moves bits.
void launch_move(const Operation& op, const Problem& problem, const GpuPlan& plan);
/// Launches a permutation that applies an operator, a factor or a change of type.
void launch_transform(const Operation& op, const Problem& problem, const GpuPlan& plan);
/// Launches a permutation that accumulates, or whose pair of types has no kernels of its own.
void launch_axpby(const Operation& op, const Problem& problem, const AxpbyPlan& plan);

}  // namespace plait::detail::permutation
