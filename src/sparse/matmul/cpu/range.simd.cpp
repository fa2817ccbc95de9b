// The test of a range of indices. It only collects sign bits, so it runs at the speed of memory.
#include "sparse/matmul/cpu/range.hpp"

#include <type_traits>

#include "primitives/cpu/isa.hpp"

namespace plait::detail::sparse_ops::cpu {

template <class Isa, class Index>
bool are_within(const Index* values, int64_t count, const Index* limits, Index limit) {
  using Unsigned = std::make_unsigned_t<Index>;
  Unsigned signs = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<Unsigned>(values[i]);
    signs |= value | (static_cast<Unsigned>(limits != nullptr ? limits[i] : limit) - value);
  }
  return static_cast<Index>(signs) >= 0;
}

template bool are_within<PLAIT_ISA>(const int32_t*, int64_t, const int32_t*, int32_t);
template bool are_within<PLAIT_ISA>(const int64_t*, int64_t, const int64_t*, int64_t);

}  // namespace plait::detail::sparse_ops::cpu
