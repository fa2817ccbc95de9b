// Queues a plan's kernel on the operation's stream.
#pragma once

#include "core/operation.hpp"
#include "permute/cuda/tiled/plan.hpp"

namespace plait::detail::permutation {

/// For a plain transform.
void launch_move(const Operation& op, const Problem& problem, const GpuPlan& plan);
/// For any other.
void launch_transform(const Operation& op, const Problem& problem, const GpuPlan& plan);

}  // namespace plait::detail::permutation
