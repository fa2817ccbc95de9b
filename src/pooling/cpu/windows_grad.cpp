// The gradient of pooling over a kernel map, on the CPU. A task owns some sources, and adds up the
// hits of each in the order of their targets.
#include <algorithm>

#include "pooling/hits.hpp"

namespace plait::detail::pooling::cpu {

void sort_hits(const Operation& op, const Hits& hits, int64_t sources) {
  const HitLists& lists = hits.lists;
  for_each(op, sources, [&](int64_t source) {
    int64_t* first = lists.hits + lists.starts[source];
    int64_t* last = lists.hits + lists.starts[source + 1];
    if (!std::is_sorted(first, last)) std::sort(first, last);
  });
}

void pool_windows_grad(const Operation& op, const Operands& operands, const Windows& windows,
                       const int32_t* argmax) {
  visit_hits(op, operands, windows, argmax, [&](const auto& add_hits, const Hits&) {
    for_each_lanes<Lanes>(op, windows.map.limit, operands.channels, hit_batch, add_hits);
  });
}

}  // namespace plait::detail::pooling::cpu
