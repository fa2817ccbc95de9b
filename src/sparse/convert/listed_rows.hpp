// Jagged and structured rows as CSR that shares their values, for kernels that read compressed
// rows.
#pragma once

#include "sparse/tensor/tensor.hpp"

namespace plait::detail::sparse_ops {

/// Returns a tensor of DENSE levels over a COMPRESSED one that has an entry for each slot of
/// `tensor`, padding included, and borrows its values. That needs DENSE levels over one dimension
/// that is an offset level or STRUCTURED, whole or in strips, with no slot outside the tensor.
/// Any other tensor gives nothing. It never waits.
PLAIT_PER_DEVICE(std::optional<Tensor> list_rows(const Operation& op, const Tensor& tensor))

}  // namespace plait::detail::sparse_ops
