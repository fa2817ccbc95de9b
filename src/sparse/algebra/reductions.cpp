// The entry points whose results are dense: sums and diagonals.
#include <algorithm>

#include "sparse/algebra/parts.hpp"
#include "sparse/algebra/sums.hpp"

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

namespace {

/// Writes entries into a dense array of their shape, and sums those that coincide.
Array dense_from_entries(const Operation& op, Entries entries) {
  const Dims shape = entries.shape;
  const DType dtype = entries.values().dtype;
  Tensor dense = assemble(op, std::move(entries), true, NamedFormats::DensedRight(shape.size()),
                          DType::int64, Zeros::keep, dtype);
  Array result = std::move(*TensorAccess::owner(dense, TensorAccess::val(dense)));
  static_cast<View&>(result) = {result.mutable_data(), dtype, shape, View::row_major_strides(shape),
                                op.device()};
  return result;
}

/// Lists the terms of a sum, with their coordinates in the dimensions that are kept.
Entries terms_of(const Operation& op, const Tensor& a, const Dims& kept) {
  Entries terms{{}, a.nse()};
  const auto matrix = SortedRows::of(a);
  if (kept.size() == 0 && !is_padded(a.tensor_format())) {
    terms.columns.emplace_back(values_column(a).column, a.dtype());
  } else if (matrix && kept == Dims{1 - matrix->row_dimension}) {
    terms.shape.push_back(a.shape()[1 - matrix->row_dimension]);
    terms.columns.emplace_back(Column::packed(matrix->crd.data, a.index_type()), a.index_type());
    terms.columns.emplace_back(matrix->values.column, a.dtype());
  } else {
    terms = stored_entries(op, a);
    keep_dimensions(terms, kept, false);
  }
  return terms;
}

}  // namespace

Array sum(const Context& context, const Tensor& a, const Dims& axis) {
  const Operation op(context, "sum");
  op.expect_on_device("the tensor", a.val());
  const Dims summed = checked_axes(op, "axis", axis, a.num_dimensions());
  Dims kept;
  for (const int64_t d : every_axis(a)) {
    if (std::ranges::count(summed, d) == 0) kept.push_back(d);
  }
  const DType dtype = is_index(a.dtype()) ? DType::int64 : a.dtype();
  const bool direct = !op.device().is_cuda() && cpu::sums_directly(a.dtype()) && kept.size() < 2;
  if (const auto matrix = SortedRows::of(a); matrix && kept == Dims{matrix->row_dimension}) {
    if (direct) {
      Array result = op.result(dtype, {matrix->rows});
      cpu::sum_each_row(op, *matrix, result.mutable_data());
      return result;
    }
#if PLAIT_HAS_CUDA
    if (op.device().is_cuda()) {
      Array result = op.result(dtype, {matrix->rows});
      cuda::sum_each_row(op, *matrix, a.nse(), dtype, result.mutable_data());
      return result;
    }
#endif
  }
  Entries terms = terms_of(op, a, kept);
  if (direct) {
    Array result = op.result(dtype, terms.shape);
    if (kept.size() == 0) {
      cpu::sum_all(op, terms.values(), terms.count, result.mutable_data());
    } else {
      cpu::sum_by_key(op, integers_of(terms.columns[0]), terms.values(), terms.count, result.size(),
                      result.mutable_data());
    }
    return result;
  }
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda() && kept.size() == 0 && terms.count > 0) {
    Array result = op.result(dtype, {});
    cuda::sum_all(op, terms.values(), terms.count, dtype, result.mutable_data());
    return result;
  }
#endif
  if (dtype != a.dtype()) {
    HeldColumn wide(op, dtype, terms.count);
    PLAIT_ON_DEVICE(cast_values, op, terms.values(), terms.count, dtype, wide.mutable_data());
    terms.columns.back() = std::move(wide);
  }
  return dense_from_entries(op, std::move(terms));
}

Array sum(const Context& context, const Tensor& a) { return sum(context, a, every_axis(a)); }

Array diagonal(const Context& context, const Tensor& a, int64_t k) {
  const Operation op(context, "diagonal");
  op.expect_on_device("the tensor", a.val());
  expect_matrices(op, a);
  const int rank = a.num_dimensions();
  const int64_t rows = a.shape()[rank - 2];
  const int64_t columns = a.shape()[rank - 1];
  k = clamp(k, -rows, columns);
  const int64_t length = k < 0 ? min(rows + k, columns) : min(rows, columns - k);
  if (const auto matrix = SortedRows::of(a)) {
    Array result = op.result(a.dtype(), {length});
    PLAIT_ON_DEVICE(find_diagonal, op, *matrix, matrix->row_dimension == 0 ? k : -k, length,
                    result.mutable_data());
    return result;
  }
  TensorPart part(a.shape());
  part.band = {k, k};
  Entries entries = PLAIT_ON_DEVICE(pick_entries, op, stored_entries(op, a), part);
  // A place on the diagonal is the lesser of the row and the column.
  Dims kept;
  for (int d = 0; d < rank - 2; ++d) kept.push_back(d);
  kept.push_back(k < 0 ? rank - 1 : rank - 2);
  keep_dimensions(entries, kept, false);
  entries.shape[rank - 2] = length;
  return dense_from_entries(op, std::move(entries));
}

}  // namespace plait::sparse
