// The index arithmetic that the GPU's planners share.
#include "permute/cuda/indexing.hpp"

#include <algorithm>
#include <cstdlib>

namespace plait::detail::permutation {

Bounds input_bounds(const Layout& layout) {
  Bounds bounds{0, layout.from_size};
  for (const Axis& axis : std::span(layout.axes, layout.rank)) {
    const int64_t reach = (axis.extent - 1) * axis.from * layout.from_size;
    bounds.lowest += min<int64_t>(reach, 0);
    bounds.bytes += std::abs(reach);
  }
  return bounds;
}

int bank_conflicts(std::span<const int, warp> addresses) {
  unsigned words[warp][warp];
  int counts[warp] = {};
  int worst = 0;
  for (const int address : addresses) {
    const unsigned word = static_cast<unsigned>(address) / 4;
    unsigned* seen = words[word % warp];
    int& count = counts[word % warp];
    if (std::find(seen, seen + count, word) == seen + count) seen[count++] = word;
    worst = max(worst, count);
  }
  return worst;
}

}  // namespace plait::detail::permutation
