// The checks and copies of arguments that all sparse products share.
#include "sparse/matmul/arguments.hpp"

#include <cmath>

#include "primitives/copy.hpp"
#include "sparse/matmul/operand_kernels.hpp"

namespace plait::detail::sparse_ops {

Factor factor_of(const Operation& op, const char* name, std::complex<double> value, DType dtype) {
  if (value.imag() != 0 && dtype < DType::complex64) {
    op.fail<TypeError>(name, " must be real, as the product is ", dtype, ", got ", value);
  }
  if (is_integer(dtype)) {
    const double limit = dtype == DType::int32 ? 0x1p31 : 0x1p53;
    if (value.real() != std::trunc(value.real()) || std::abs(value.real()) >= limit) {
      op.fail(name, " must be a whole number below 2^", std::ilogb(limit),
              " in size, as the product is ", dtype, ", got ", value.real());
    }
  }
  return {value.real(), value.imag()};
}

void expect_semiring_fits(const Operation& op, const Product& product) {
  if (product.semiring == Semiring::plus_times) return;
  if (product.semiring > Semiring::or_and) op.fail("semiring must be one of the four");
  if (product.dtype >= DType::complex64) {
    op.fail<TypeError>("only the semiring plus_times takes complex values, got ", product.dtype);
  }
  if (!product.alpha.is(1) || !(product.beta.is(0) || product.beta.is(1))) {
    op.fail("outside plus_times, alpha must be 1, and beta 0 or 1 (which puts c in the sum), got ",
            product.alpha.real, " and ", product.beta.real);
  }
}

const void* prepared(const Operation& op, const View& view, DType dtype,
                     std::optional<Array>& copy) {
  if (view.dtype() == dtype && view.is_contiguous()) return view.data();
  void* to = copy.emplace(op.scratch(dtype, {view.size()})).mutable_data();
  if (view.dtype() == dtype) {
    PLAIT_ON_DEVICE(copy_strided, op, view, to);
  } else {
    PLAIT_ON_DEVICE(gather_values, op, Packed(op, view).data(), view.dtype(), {}, to, dtype,
                    view.size());
  }
  return to;
}

const void* entry_values(const Operation& op, const View& values, const SlotNumbers& slots,
                         DType dtype, bool conjugate, std::optional<Array>& copy) {
  const bool flips = conjugate && values.dtype() >= DType::complex64;
  const bool gathers = slots.numbers.data != nullptr;
  if (!gathers && !flips) return prepared(op, values, dtype, copy);
  const int64_t count = gathers ? slots.count : values.size();
  void* to = copy.emplace(op.scratch(dtype, {count})).mutable_data();
  const void* from = values.data();
  if (gathers || values.dtype() != dtype) {
    PLAIT_ON_DEVICE(gather_values, op, from, values.dtype(), slots.numbers, to, dtype, count);
    from = to;
  }
  if (flips) PLAIT_ON_DEVICE(conjugate_values, op, from, to, dtype, count);
  return to;
}

Tensor borrowing(const Tensor& tensor, const View& values) {
  Tensor result = TensorAccess::blank(tensor.tensor_format(), tensor.shape(), tensor.index_type(),
                                      tensor.device());
  for (int array = 0; array < TensorAccess::val(tensor); ++array) {
    const View& own = TensorAccess::view(tensor, array);
    TensorAccess::borrow(result, array,
                         {own.data(), own.dtype(), own.shape(), own.strides(), own.device()});
  }
  TensorAccess::borrow(result, TensorAccess::val(tensor), values);
  return result;
}

Tensor owning(const Tensor& tensor, Array values) {
  Tensor result = borrowing(tensor, values);
  TensorAccess::own(result, TensorAccess::val(result), std::move(values));
  return result;
}

Tensor with_slot_numbers(const Operation& op, const Tensor& tensor, DType dtype) {
  Array numbers = op.scratch(dtype, {tensor.nse()});
  PLAIT_ON_DEVICE(count_from_one, op, index_array(numbers), tensor.nse());
  return owning(tensor, std::move(numbers));
}

}  // namespace plait::detail::sparse_ops
