// The choice among the GPU's kernels.
#pragma once

#include <variant>

#include "permute/cuda/direct/plan.hpp"
#include "permute/cuda/tiled/plan.hpp"
#include "permute/cuda/unaligned/plan.hpp"

namespace plait::detail::permutation {

using GpuPlan = std::variant<DirectPlan, TiledPlan, UnalignedPlan>;

/// Returns the cost model that suits a layout's element size and alignment.
TileCosts gpu_tile_costs(const Layout& layout);
/// Plans the kernel that is expected to be fastest.
GpuPlan choose_gpu_plan(const Layout& layout);

}  // namespace plait::detail::permutation
