// The check of another library's compressed rows, in one pass at the speed of memory.
#include "sparse/matmul/check.hpp"

#include <atomic>

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"
#include "sparse/matmul/cpu/range.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

/// Does are_within on all threads.
template <class Index>
bool all_within(const Operation& op, const Index* values, int64_t count, const Index* limits,
                Index limit) {
  constexpr int64_t grain = 1 << 17;
  const auto part = visit_isa([]<class Isa>(Isa) { return are_within<Isa, Index>; });
  std::atomic<bool> holds = true;
  parallel_for(op.threads(), count, grain, [&](int64_t begin, int64_t end) {
    if (!part(values + begin, end - begin, limits != nullptr ? limits + begin : nullptr, limit)) {
      holds = false;
    }
  });
  return holds;
}

}  // namespace

bool rows_are_in_range(const Operation& op, const View& pos, const View& crd, int64_t extent) {
  if (pos.size() == 0 || extent > largest_integer(crd.dtype())) return false;
  return visit_index(pos.dtype(), [&]<class Index>(Index) {
    const auto* offsets = pos.data<Index>();
    const int64_t rows = pos.size() - 1;
    const auto last = static_cast<Index>(extent - 1);
    return offsets[0] == 0 && offsets[rows] == crd.size() &&
           all_within<Index>(op, offsets, rows, offsets + 1, 0) &&
           all_within<Index>(op, crd.data<Index>(), crd.size(), nullptr, last);
  });
}

}  // namespace plait::detail::sparse_ops::cpu
