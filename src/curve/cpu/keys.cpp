// Morton and Hilbert keys on the CPU: divides the rows among threads for keys.simd.cpp.
#include "curve/keys.hpp"

#include <atomic>

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/loops.hpp"

namespace plait::detail::curves::cpu {

bool encode_cells(const Operation& op, const EncodeProblem& problem, bool validate) {
  const Batches& batches = problem.cells.batches;
  std::atomic<bool> valid = true;
  parallel_for(op.threads(), batches.rows, loop_grain, [&](int64_t begin, int64_t end) {
    for (int64_t cloud = batches.cloud_of(begin); begin < end; ++cloud) {
      const int64_t stop = min(end, batches.begin(cloud + 1));
      if (!visit_isa([&](auto isa) { return encode_range(isa, problem, cloud, begin, stop); })) {
        valid = false;
      }
      begin = stop;
    }
  });
  return valid || !validate;
}

bool decode_keys(const Operation& op, const DecodeProblem& problem, bool validate) {
  std::atomic<bool> valid = true;
  parallel_for(op.threads(), problem.count, loop_grain, [&](int64_t begin, int64_t end) {
    if (!visit_isa([&](auto isa) { return decode_range(isa, problem, begin, end); })) valid = false;
  });
  return valid || !validate;
}

}  // namespace plait::detail::curves::cpu
