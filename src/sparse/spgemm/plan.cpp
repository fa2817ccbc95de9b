// The checks of SpGEMM, and the order of its phases.
#include "sparse/spgemm/plan.hpp"

#include <algorithm>

#include "sparse/convert/csr.hpp"
#include "sparse/matmul/operand_kernels.hpp"
#include "sparse/matmul/shapes.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops {

bool has_fixed_pattern(const TensorFormat& format) {
  return !is_padded(format) && !may_repeat(format);
}

Product checked_spgemm(const Operation& op, const Tensor& a, const Tensor& b, const Tensor* mask,
                       const sparse::MatmulOptions& options) {
  if (a.shape().size() != 2 || b.shape().size() != 2) {
    op.fail("with a sparse b, both a and b must be matrices, got the shapes ", a.shape(), " and ",
            b.shape());
  }
  const int row = options.transpose_a ? 1 : 0;
  const Dims shape{a.shape()[row], b.shape()[1]};
  if (a.shape()[1 - row] != b.shape()[0]) {
    op.fail("cannot multiply a ", a.shape(), options.transpose_a ? ", transposed," : "", " by b ",
            b.shape(), ": ", a.shape()[1 - row], " columns meet ", b.shape()[0], " rows");
  }
  op.expect_on_device("a", a.val());
  op.expect_on_device("b", b.val());
  if (mask != nullptr) {
    op.expect_on_device("mask", mask->val());
    if (mask->shape() != shape) {
      op.fail("mask must have shape ", shape, ", as a @ b has, got ", mask->shape());
    }
  }
  if (options.beta != 0.0) op.fail("with a sparse b, beta must be 0, got ", options.beta);
  const DType dtype = promoted(a.dtype(), b.dtype());
  const Product product{.dtype = working_type(dtype),
                        .semiring = options.semiring,
                        .rows = shape[0],
                        .inner = b.shape()[0],
                        .columns = shape[1],
                        .alpha = factor_of(op, "alpha", options.alpha, dtype)};
  expect_semiring_fits(op, product);
  return product;
}

void ProductStorage::expect_room(const Operation& op, int64_t entries, const char* bound) const {
  if (entries <= spgemm_unquestioned_entries) return;
  const int64_t bytes_each = size_of(index_type_for(entries)) + size_of(dtype);
  try {
    op.scratch(DType::uint8, {entries, bytes_each});
  } catch (const MemoryError&) {
    op.fail<MemoryError>("the result has ", bound, entries, " entries, needs ", bound,
                         Bytes{static_cast<double>(entries) * static_cast<double>(bytes_each)},
                         " and does not fit in the memory of ", op.device());
  }
}

ProductPattern ProductStorage::allocate(const Operation& op, int64_t rows, int64_t entries) const {
  expect_room(op, entries, "");
  const DType type = index_type_for(entries);
  return {op.result(type, {rows + 1}), op.result(type, {entries})};
}

CsrOperand::CsrOperand(const Operation& op, const Tensor& matrix, bool transpose)
    : is_numbered_(has_fixed_pattern(matrix.tensor_format())) {
  const int row = transpose ? 1 : 0;
  if (!has_levels(matrix.tensor_format(),
                  {{Expression::plain(row), LevelFormat::dense},
                   {Expression::plain(1 - row), LevelFormat::compressed}})) {
    const TensorFormat format = transpose ? NamedFormats::CSC() : NamedFormats::CSR();
    const DType type = index_type_for(max(matrix.nse(), max(matrix.shape()[0], matrix.shape()[1])));
    sorted_ = is_numbered_ ? convert(op, with_slot_numbers(op, matrix, type), format, {type})
                           : convert(op, matrix, format, {type});
  }
  const Tensor& held = sorted_ ? *sorted_ : matrix;
  rows = rows_of(held.pos(1), held.crd(1));
}

const void* CsrOperand::values(const Operation& op, const View& val, DType dtype, bool conjugate,
                               std::optional<Array>& copy) const {
  if (!sorted_) return entry_values(op, val, {}, dtype, conjugate, copy);
  if (!is_numbered_) return entry_values(op, sorted_->val(), {}, dtype, conjugate, copy);
  return entry_values(op, val, {index_array(sorted_->val()), rows.entries}, dtype, conjugate, copy);
}

SpgemmPlan::SpgemmPlan(const Operation& op, const Tensor& a, const Tensor& b, const Tensor* mask,
                       const sparse::MatmulOptions& options)
    : product_(checked_spgemm(op, a, b, mask, options)),
      device_(op.device()),
      conjugate_(options.conjugate_a),
      a_(op, a, options.transpose_a),
      b_(op, b, false),
      storage_{promoted(a.dtype(), b.dtype()),
               std::max({a.index_type(), b.index_type(),
                         index_type_for(max(product_.rows, product_.columns))})} {
  if (mask != nullptr) mask_.emplace(op, *mask, false);
#if PLAIT_HAS_CUDA
  if (!device_.is_cuda()) return;
  hubs_ = cuda::find_hubs(op, problem());
  if (cuda::UsedColumns::are_few(problem()) && (!mask_ || product_.columns > INT32_MAX))
    used_.emplace(op, problem());
#endif
}

ProductPattern SpgemmPlan::pattern(const Operation& op) const {
  if (mask_) return PLAIT_ON_DEVICE(masked_pattern, op, problem(), mask_->rows, storage_);
  const auto listed = [&](const SpgemmProblem& given) {
    ProductPattern found = PLAIT_ON_DEVICE(size_pattern, op, given, storage_);
    if (found.crd.size() > 0) PLAIT_ON_DEVICE(list_columns, op, given, found.rows());
    return found;
  };
#if PLAIT_HAS_CUDA
  if (used_) {
    ProductPattern found = listed(used_->numbered(problem()));
    used_->restore(op, found.rows());
    return found;
  }
#endif
  return listed(problem());
}

Array SpgemmPlan::values(const Operation& op, const BlockRows& pattern, const View& a_val,
                         const View& b_val) const {
  return sum(op, pattern, a_val, b_val, false);
}

void SpgemmPlan::sum_known(const Operation& op, const BlockRows& pattern,
                           const Product& product) const {
#if PLAIT_HAS_CUDA
  if (used_ && product_.columns > INT32_MAX) {
    Array numbers;
    return cuda::sum_terms(op, used_->numbered(problem()), used_->numbered(op, pattern, numbers),
                           mask_.has_value(), product);
  }
#endif
  PLAIT_ON_DEVICE(sum_terms, op, problem(), pattern, mask_.has_value(), product);
}

/// With `lists`, which only a CPU takes, it fills `pattern.crd` as well.
Array SpgemmPlan::sum(const Operation& op, const BlockRows& pattern, const View& a_val,
                      const View& b_val, bool lists) const {
  Array result = op.result(storage_.dtype, {pattern.entries});
  if (pattern.entries == 0) return result;
  std::optional<Array> a_copy;
  std::optional<Array> b_copy;
  Product product = product_;
  product.values = a_.values(op, a_val, product.dtype, conjugate_, a_copy);
  product.b = b_.values(op, b_val, product.dtype, false, b_copy);
  const bool rounds = product.dtype != storage_.dtype;
  const Array wide = rounds ? op.scratch(product.dtype, {pattern.entries}) : Array();
  product.c = (rounds ? wide : result).mutable_data();
  if (lists) {
    cpu::list_and_sum(op, problem(), pattern, product);
  } else {
    sum_known(op, pattern, product);
  }
  if (rounds) {
    PLAIT_ON_DEVICE(spread_values, op, product.c, product.dtype, result, result.mutable_data());
  }
  return result;
}

Tensor SpgemmPlan::product(const Operation& op, const View& a_val, const View& b_val) const {
  const bool fuses = !mask_ && !device_.is_cuda();
  ProductPattern found = fuses ? cpu::size_pattern(op, problem(), storage_) : pattern(op);
  Tensor result = blank_result(found.pos.dtype());
  TensorAccess::own(result, TensorAccess::val(result), sum(op, found.rows(), a_val, b_val, fuses));
  TensorAccess::own(result, TensorAccess::pos(1), std::move(found.pos));
  TensorAccess::own(result, TensorAccess::crd(1), std::move(found.crd));
  return result;
}

Tensor SpgemmPlan::blank_result(DType index_type) const {
  return TensorAccess::blank(NamedFormats::CSR(), {product_.rows, product_.columns}, index_type,
                             device_);
}

}  // namespace plait::detail::sparse_ops
