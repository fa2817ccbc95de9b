// Checks that Python makes apart from a product.
#pragma once

#include "core/operation.hpp"
#include "plait/matmul.hpp"

namespace plait::detail::sparse_ops {

/// Throws what matmul would throw for these arguments, and does nothing else. Python's Matmul takes
/// its operands before it plans.
void check_matmul(const Operation& op, const sparse::Tensor& a, const View& b,
                  const std::optional<View>& c, const sparse::MatmulOptions& options);

namespace cpu {
/// Returns whether `pos` ascends from 0 to the length of `crd`, and `crd` lies in [0, extent). Both
/// are packed, and have one type. That is all that plus_times needs of rows that it reads in place:
/// their entries may come in any order, and may repeat.
bool rows_are_in_range(const Operation& op, const View& pos, const View& crd, int64_t extent);
}  // namespace cpu

}  // namespace plait::detail::sparse_ops
