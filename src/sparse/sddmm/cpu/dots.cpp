// The sampled product on the CPU: a task owns a stretch of the entries.
#include "sparse/sddmm/dots.hpp"

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"
#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {

void sample_dots(const Operation& op, const SampledDots& dots) {
  const auto part = visit_isa([]<class Isa>(Isa) { return sample_dots_part<Isa>; });
  parallel_for(op.threads(), dots.slots.count, ceil_div(8 * min_task_terms, dots.depth + 16),
               [&](int64_t begin, int64_t end) { part(dots, begin, end); });
}

}  // namespace plait::detail::sparse_ops::cpu
