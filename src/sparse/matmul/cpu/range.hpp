// The test of a range of indices, built for each instruction set.
#pragma once

#include "core/portable.hpp"

namespace plait::detail::sparse_ops::cpu {

/// Returns whether each of `count` values lies from 0 to its limit. That is the element of `limits`
/// at the same place or, if `limits` is null, `limit`.
template <class Isa, class Index>
bool are_within(const Index* values, int64_t count, const Index* limits, Index limit);

}  // namespace plait::detail::sparse_ops::cpu
