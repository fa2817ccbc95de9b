// The entry points of elementwise algebra: their checks, their types and their choice of steps.
#include "sparse/algebra/elementwise.hpp"

#include <algorithm>

#include "permute/permute.hpp"
#include "sparse/matmul/shapes.hpp"

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

namespace {

/// The first operand of a map. No formula but a linear one may be applied to the terms of a
/// repeated element, so those are summed first.
class Mapped {
 public:
  Mapped(const Operation& op, const Tensor& a) : op_(op), given_(a) {
    op.expect_on_device("a", a.val());
    if (!may_repeat(a.tensor_format())) return;
    Entries entries = stored_entries(op, a);
    if (sum_repeats(op, entries, a.tensor_format())) {
      summed_ = tensor_from_entries(op, std::move(entries), a.tensor_format(), a.index_type());
    }
  }

  const Tensor& tensor() const { return summed_ ? *summed_ : given_; }

  /// Returns a tensor with a copy of the indices, and the formula's results as its values.
  Tensor apply(Arithmetic what, DType dtype, const Number& scalar = {},
               const Broadcast& dense = {}) const {
    const Tensor& a = tensor();
    const TensorFormat& format = a.tensor_format();
    Tensor result = TensorAccess::blank(format, a.shape(), a.index_type(), op_.device());
    const auto copy = [&](int array) {
      const View& from = TensorAccess::view(a, array);
      TensorAccess::own(result, array, op_.result(from.dtype(), from.shape()));
      if (from.size() > 0) copy_elements(op_, from, TensorAccess::view(result, array));
    };
    for (int at = 0; at < format.num_levels(); ++at) {
      if (format.levels()[at].has_pos()) copy(TensorAccess::pos(at));
      if (format.levels()[at].has_crd()) copy(TensorAccess::crd(at));
    }
    void* val = allocate_array(op_, result, TensorAccess::val(result), dtype, a.nse());
    const ValueMap map{{what, dtype, val}, values_column(a), a.nse(),
                       is_padded(format),  scalar,           dense};
    PLAIT_ON_DEVICE(map_values, op_, map);
    return result;
  }

 private:
  const Operation& op_;
  const Tensor& given_;
  std::optional<Tensor> summed_;
};

DType result_type(Arithmetic what, DType promoted_type) {
  return what == Arithmetic::divide && is_index(promoted_type) ? DType::float64 : promoted_type;
}

/// Returns the nearest number that `dtype` holds.
Number rounded(const Number& number, DType dtype) {
  switch (dtype) {
    case DType::float16: return {Float16(number.sticky_float())};
    case DType::bfloat16: return {BFloat16(number.sticky_float())};
    case DType::float32:
    case DType::complex64: return {number.as<float>(), static_cast<float>(number.imaginary)};
    default: return number;
  }
}

Tensor with_scalar(const Operation& op, const Tensor& a, const Scalar& s, Arithmetic what) {
  Number number;
  DType dtype = a.dtype();
  if (const auto* integer = std::get_if<int64_t>(&s)) {
    number = {0, 0, *integer, true};
  } else if (const auto* real = std::get_if<double>(&s)) {
    number = {*real};
    if (is_index(dtype)) dtype = DType::float64;
  } else {
    const auto& complex = std::get<std::complex<double>>(s);
    number = {complex.real(), complex.imag()};
    dtype = promoted(dtype, DType::complex64);
  }
  dtype = result_type(what, dtype);
  if (dtype == DType::int32 && number.integer != static_cast<int32_t>(number.integer)) {
    op.fail("the factor must fit int32, as the values do, got ", number.integer,
            "; convert the tensor to int64");
  }
  return Mapped(op, a).apply(what, dtype, rounded(number, dtype));
}

/// Returns the step through `b` for each dimension of `a`, which is 0 where `b` does not vary.
Dims broadcast_strides(const Operation& op, const Dims& a, const View& b) {
  Dims strides;
  for (int d = 0; d < a.size(); ++d) strides.push_back(0);
  for (int axis = 0; axis < b.rank(); ++axis) {
    const int d = axis + a.size() - b.rank();
    if (d < 0 || (b.shape()[axis] != 1 && b.shape()[axis] != a[d])) {
      op.fail("b must broadcast to the shape of a, ", a, ", got ", b.shape());
    }
    if (b.shape()[axis] > 1) strides[d] = b.strides()[axis];
  }
  return strides;
}

Tensor with_dense(const Operation& op, const Tensor& a, const View& b, Arithmetic what) {
  const DType dtype = result_type(what, promoted(a.dtype(), b.dtype()));
  Broadcast dense{{Column::packed(b.data(), b.dtype()), b.dtype()}};
  if (b.rank() == 0 && !b.device().is_cuda()) {
    return Mapped(op, a).apply(what, dtype, element_at(dense.elements, 0));
  }
  op.expect_on_device("b", b);
  const Dims strides = broadcast_strides(op, a.shape(), b);
  const Mapped mapped(op, a);
  const int rank = a.num_dimensions();
  if (b.size() == 0 || mapped.tensor().nse() == 0) {  // a has no entries
    return mapped.apply(Arithmetic::multiply, dtype);
  }
  const auto apply_at = [&](const auto& column_of) {
    for (int d = 0; d < rank; ++d) {
      if (strides[d] == 0) continue;
      dense.coordinates[dense.axes] = column_of(d);
      dense.strides[dense.axes++] = strides[d];
    }
    return mapped.apply(what, dtype, {}, dense);
  };
  if (std::ranges::count(strides, 0) == rank) return mapped.apply(what, dtype, {}, dense);
  if (const auto matrix = SortedRows::of(a)) {
    dense.coordinates[0] = Column::packed(matrix->crd.data, a.index_type());
    dense.strides[0] = strides[1 - matrix->row_dimension];
    dense.pos = matrix->pos;
    dense.rows = matrix->rows;
    dense.row_stride = strides[matrix->row_dimension];
    return mapped.apply(what, dtype, {}, dense);
  }
  if (!is_padded(a.tensor_format())) {
    const Entries entries = stored_entries(op, mapped.tensor());
    return apply_at([&](int d) -> Column { return entries.columns[d]; });
  }
  const SlotCoordinates slots = PLAIT_ON_DEVICE(list_slots, op, mapped.tensor());
  const auto* table = static_cast<const char*>(slots.coordinates.data());
  const int size = size_of(slots.coordinates.dtype());
  dense.mask = slots.mask.data<bool>();
  return apply_at([&](int d) { return Column{table + d * size, size, rank * size / 4}; });
}

/// Lists the dimensions as a format's levels first use them. If those levels are plain, the entries
/// are in that order already.
Dims dimensions_by_level(const TensorFormat& format) {
  Dims dimensions;
  for (const Level& level : format.levels()) {
    for (int d = 0; d < format.num_dimensions(); ++d) {
      if (uses(level.expression, d) && std::ranges::count(dimensions, d) == 0) {
        dimensions.push_back(d);
      }
    }
  }
  return dimensions;
}

/// Whether to merge in compressed rows. On a CPU that is faster than a merge of entries, even with
/// the conversions, unless most rows are empty.
bool merges_by_rows(const Operation& op, const Tensor& a, const Tensor& b, const Dims& dimensions) {
  if (op.device().is_cuda() || dimensions.size() != 2) return false;
  const int64_t slots = a.nse() + b.nse();
  return std::max({slots, a.shape()[0], a.shape()[1]}) <= largest_integer(a.index_type()) &&
         (SortedRows::of(a) || a.shape()[static_cast<int>(dimensions[0])] <= slots);
}

Tensor merged_by_rows(const Operation& op, const Tensor& a, const Tensor& b, int row_dimension,
                      Arithmetic what, DType dtype) {
  const TensorFormat rows = row_dimension == 0 ? NamedFormats::CSR() : NamedFormats::CSC();
  const bool stays = a.tensor_format() == rows;
  const auto blank = [&] {
    return TensorAccess::blank(stays ? a.tensor_format() : rows, a.shape(), a.index_type(),
                               op.device());
  };
  if (const auto columns = SortedRows::of(b); stays && columns &&
                                              columns->row_dimension != row_dimension &&
                                              b.index_type() == a.index_type()) {
    Tensor result = blank();
    if (cpu::merge_mirrored(op, *SortedRows::of(a), *columns, what, dtype, result)) return result;
  }
  Tensor result = blank();
  std::vector<Tensor> copies;
  const auto in_rows = [&](const Tensor& tensor) {
    if (tensor.tensor_format() == rows && tensor.index_type() == a.index_type()) {
      return *SortedRows::of(tensor);
    }
    return *SortedRows::of(copies.emplace_back(
        detail::sparse_ops::convert(op, tensor, rows, {.index_type = a.index_type()})));
  };
  cpu::merge_rows(op, in_rows(a), in_rows(b), what, dtype, result);
  if (stays) return result;
  copies.clear();
  return tensor_from_entries(op, stored_entries(op, result), a.tensor_format(), a.index_type());
}

Tensor with_tensor(const Operation& op, const Tensor& a, const Tensor& b, Arithmetic what) {
  op.expect_on_device("a", a.val());
  op.expect_on_device("b", b.val());
  if (a.shape() != b.shape()) {
    op.fail("b must have the shape of a, ", a.shape(), ", got ", b.shape());
  }
  const DType dtype = promoted(a.dtype(), b.dtype());
  const TensorFormat& format = a.tensor_format();
  const Dims dimensions = dimensions_by_level(format);
  if (merges_by_rows(op, a, b, dimensions)) {
    return merged_by_rows(op, a, b, static_cast<int>(dimensions[0]), what, dtype);
  }
  const auto sorted_entries = [&](const Tensor& tensor) {
    Entries entries = distinct_entries(op, tensor);
    PLAIT_ON_DEVICE(sort_entries, op, entries, order_by(dimensions));
    return entries;
  };
  Entries merged = PLAIT_ON_DEVICE(merge_entries, op, sorted_entries(a), sorted_entries(b),
                                   dimensions, what, dtype);
  return tensor_from_entries(op, std::move(merged), format, a.index_type());
}

}  // namespace

SlotCoordinates coordinates(const Context& context, const Tensor& a) {
  const Operation op(context, "coordinates");
  op.expect_on_device("the tensor", a.val());
  return PLAIT_ON_DEVICE(list_slots, op, a);
}

Tensor negative(const Context& context, const Tensor& a) {
  return Mapped(Operation(context, "negative"), a).apply(Arithmetic::negative, a.dtype());
}

Tensor abs(const Context& context, const Tensor& a) {
  DType dtype = a.dtype();
  if (dtype == DType::complex64) dtype = DType::float32;
  if (dtype == DType::complex128) dtype = DType::float64;
  return Mapped(Operation(context, "abs"), a).apply(Arithmetic::abs, dtype);
}

Tensor conj(const Context& context, const Tensor& a) {
  return Mapped(Operation(context, "conj"), a).apply(Arithmetic::conj, a.dtype());
}

Tensor multiply(const Context& context, const Tensor& a, const Scalar& s) {
  return with_scalar(Operation(context, "multiply"), a, s, Arithmetic::multiply);
}

Tensor divide(const Context& context, const Tensor& a, const Scalar& s) {
  return with_scalar(Operation(context, "divide"), a, s, Arithmetic::divide);
}

Tensor multiply(const Context& context, const Tensor& a, const View& b) {
  return with_dense(Operation(context, "multiply"), a, b, Arithmetic::multiply);
}

Tensor divide(const Context& context, const Tensor& a, const View& b) {
  return with_dense(Operation(context, "divide"), a, b, Arithmetic::divide);
}

Tensor add(const Context& context, const Tensor& a, const Tensor& b) {
  return with_tensor(Operation(context, "add"), a, b, Arithmetic::add);
}

Tensor subtract(const Context& context, const Tensor& a, const Tensor& b) {
  return with_tensor(Operation(context, "subtract"), a, b, Arithmetic::subtract);
}

Tensor multiply(const Context& context, const Tensor& a, const Tensor& b) {
  return with_tensor(Operation(context, "multiply"), a, b, Arithmetic::multiply);
}

}  // namespace plait::sparse
