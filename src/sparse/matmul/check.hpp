// The checks of a product alone, for Python's Matmul, which takes its operands before it plans.
#pragma once

#include "core/operation.hpp"
#include "plait/matmul.hpp"

namespace plait::detail::sparse_ops {

/// Throws what matmul would throw for these arguments, and does nothing else.
void check_matmul(const Operation& op, const sparse::Tensor& a, const View& b,
                  const std::optional<View>& c, const sparse::MatmulOptions& options);

}  // namespace plait::detail::sparse_ops
