// Plans the GPU's direct copy.
#include "permute/cuda/direct/plan.hpp"

#include <algorithm>

namespace plait::detail::permutation {

DirectPlan direct_plan(const Layout& layout) {
  DirectPlan plan;
  plan.count = layout.count();
  plan.rank = layout.rank;
  std::transform(layout.axes, layout.axes + layout.rank, plan.subaxes, [&](const Axis& axis) {
    return DirectPlan::Subaxis{FastDivmod(min<int64_t>(axis.extent, INT32_MAX)), axis.extent,
                               axis.from * layout.from_size, axis.to * layout.to_size};
  });
  return plan;
}

}  // namespace plait::detail::permutation
