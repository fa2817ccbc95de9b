// The prefix sum on the CPU, as reduce-then-scan. A task owns one range of the values.
#include "primitives/scan.hpp"

#include <array>
#include <numeric>

#include "primitives/cpu/parallel.hpp"

namespace plait::detail::cpu {

void exclusive_scan(const Operation& op, int64_t* values, int64_t count) {
  constexpr int64_t max_ranges = 256;
  const int64_t grain = max<int64_t>(ceil_div(count, max_ranges), 32768);
  std::array<int64_t, max_ranges> sums{};
  parallel_for(op.threads(), count, grain, [&](int64_t begin, int64_t end) {
    if (end < count) sums[begin / grain] = std::reduce(values + begin, values + end);
  });
  std::exclusive_scan(sums.begin(), sums.end(), sums.begin(), int64_t{0});
  parallel_for(op.threads(), count, grain, [&](int64_t begin, int64_t end) {
    std::exclusive_scan(values + begin, values + end, values + begin, sums[begin / grain]);
  });
}

}  // namespace plait::detail::cpu
