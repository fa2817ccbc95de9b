// The check of another library's compressed rows, in one pass at the speed of memory.
#include "sparse/matmul/check.hpp"

#include <atomic>

#include "primitives/cpu/parallel.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

/// Returns whether 0 <= value(i) <= limit(i) for each i below `count`. It collects sign bits, which
/// every instruction set does in vectors.
template <class Index, class Limit>
bool all_within(const Operation& op, const Index* values, int64_t count, const Limit& limit) {
  using Unsigned = std::make_unsigned_t<Index>;
  constexpr int64_t grain = 1 << 15;
  std::atomic<bool> holds = true;
  parallel_for(op.threads(), count, grain, [&](int64_t begin, int64_t end) {
    Unsigned signs = 0;
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; ++i) {
      const auto value = static_cast<Unsigned>(values[i]);
      signs |= value | (static_cast<Unsigned>(limit(i)) - value);
    }
    if (static_cast<Index>(signs) < 0) holds = false;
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
           all_within(op, offsets, rows, [=](int64_t i) { return offsets[i + 1]; }) &&
           all_within(op, crd.data<Index>(), crd.size(), [=](int64_t) { return last; });
  });
}

}  // namespace plait::detail::sparse_ops::cpu
