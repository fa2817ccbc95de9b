// The checks and copies of arguments that all sparse products share.
#pragma once

#include <complex>
#include <optional>

#include "sparse/matmul/product.hpp"
#include "sparse/tensor/tensor.hpp"

namespace plait::detail::sparse_ops {

/// Returns the type that kernels compute in, for a result of `dtype`.
inline DType working_type(DType dtype) { return size_of(dtype) == 2 ? DType::float32 : dtype; }

inline IndexArray index_array(const View& view) {
  return {{view.data(), view.dtype() == DType::int64}};
}

/// Returns alpha or beta, and refuses one that a product of `dtype` cannot take.
Factor factor_of(const Operation& op, const char* name, std::complex<double> value, DType dtype);

/// Refuses a type or a factor that the product's semiring cannot take.
void expect_semiring_fits(const Operation& op, const Product& product);

/// Returns a view's elements, packed and as `dtype`. They are put in `copy` unless they are so
/// already.
const void* prepared(const Operation& op, const View& view, DType dtype,
                     std::optional<Array>& copy);

/// As `prepared`, for a tensor's packed values in the order of its entries.
const void* entry_values(const Operation& op, const View& values, const SlotNumbers& slots,
                         DType dtype, bool conjugate, std::optional<Array>& copy);

/// Returns a tensor that borrows `values` and the indices of `tensor`, and cannot write the latter.
Tensor borrowing(const Tensor& tensor, const View& values);
/// As `borrowing`, but the result owns its values.
Tensor owning(const Tensor& tensor, Array values);

/// Returns a tensor that borrows the indices of `tensor`, with the values 1, 2, 3 and so on. Its
/// conversion tells where each slot goes, and takes no slot inside the tensor for padding.
Tensor with_slot_numbers(const Operation& op, const Tensor& tensor, DType dtype);

}  // namespace plait::detail::sparse_ops
