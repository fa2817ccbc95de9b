// The entry points of the sampled product (SDDMM) and of with_values.
#include "plait/sddmm.hpp"

#include "sparse/matmul/arguments.hpp"
#include "sparse/matmul/operand_kernels.hpp"
#include "sparse/matmul/shapes.hpp"
#include "sparse/sddmm/dots.hpp"
#include "sparse/sddmm/slots.hpp"
#include "sparse/tensor/reader.hpp"

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

namespace {

/// Checks x or y, whose rows follow the axis `own` of the tensor. Returns the rows of the packed
/// array that a step along each of the tensor's axes passes.
Dims row_steps(const Operation& op, const char* name, const View& dense, const Dims& shape,
               int own) {
  op.expect_on_device(name, dense);
  expect_value_type(op, name, dense.dtype());
  const int missing = shape.size() - dense.rank();
  bool fits = dense.rank() >= 2 && missing >= 0 && dense.shape()[dense.rank() - 2] == shape[own];
  for (int axis = 0; fits && axis < dense.rank() - 2; ++axis) {
    fits = dense.shape()[axis] == 1 || dense.shape()[axis] == shape[axis + missing];
  }
  if (!fits) {
    op.fail(name, " must have shape [", shape[own], ", d]",
            shape.size() > 2 ? ", after any batch axes that broadcast," : "", " to match a ", shape,
            ", got ", dense.shape());
  }
  Dims steps;
  for (int axis = 0; axis < shape.size(); ++axis) steps.push_back(axis == own ? 1 : 0);
  if (dense.size() == 0) return steps;
  int64_t rows = shape[own];
  for (int axis = dense.rank() - 3; axis >= 0; rows *= dense.shape()[axis--]) {
    if (dense.shape()[axis] > 1) steps[axis + missing] = rows;
  }
  return steps;
}

/// Returns the row of x or y that each entry reads.
HeldColumn rows_read(const Operation& op, const Entries& entries, const Dims& steps, int own) {
  bool is_batched = false;
  for (int axis = 0; axis < steps.size() - 2; ++axis) is_batched |= steps[axis] != 0;
  if (is_batched) return PLAIT_ON_DEVICE(weigh_coordinates, op, entries, steps);
  return {entries.columns[own], entries.columns[own].dtype};
}

}  // namespace

Tensor with_values(const Tensor& a, const View& values) {
  constexpr const char* name = "with_values";
  if (!is_index(values.dtype()) && values.dtype() < DType::float16) {
    fail<TypeError>(name, "values must be int32, int64, or a floating or complex type, got ",
                    values.dtype());
  }
  if (values.device() != a.device()) {
    fail(name, "values must be on the tensor's device, ", a.device(), ", got ", values.device());
  }
  if (values.shape() != Dims{a.nse()} || !values.is_contiguous()) {
    fail(name, "values must be packed and have shape ", Dims{a.nse()}, ", got the shape ",
         values.shape(), " and the strides ", values.strides());
  }
  return borrowing(a, values);
}

Array sddmm(const Context& context, const Tensor& a, const View& x, const View& y) {
  const Operation op(context, "sddmm");
  const int rank = a.shape().size();
  op.expect_on_device("a", a.val());
  if (rank < 2) op.fail("a must have at least two axes, got the shape ", a.shape());
  const Dims x_steps = row_steps(op, "x", x, a.shape(), rank - 2);
  const Dims y_steps = row_steps(op, "y", y, a.shape(), rank - 1);
  const int64_t depth = x.shape()[x.rank() - 1];
  if (depth != y.shape()[y.rank() - 1]) {
    op.fail("x and y must have rows of one length, got the shapes ", x.shape(), " and ", y.shape());
  }
  const DType dtype = promoted(x.dtype(), y.dtype());
  Array result = op.result(dtype, {a.nse()});
  if (a.nse() == 0) return result;

  // Only a padded format has slots that stand for no element, and these are left out.
  std::optional<Tensor> numbered;
  if (is_padded(a.tensor_format())) numbered = with_slot_numbers(op, a, index_type_for(a.nse()));
  const Entries entries =
      PLAIT_ON_DEVICE(read_entries, op, numbered ? *numbered : a, Zeros::keep, INT64_MAX);
  const HeldColumn x_rows = rows_read(op, entries, x_steps, rank - 2);
  const HeldColumn y_rows = rows_read(op, entries, y_steps, rank - 1);

  const DType working = working_type(dtype);
  const Array wide = working != dtype ? op.scratch(working, {a.nse()}) : Array();
  void* out = (working != dtype ? wide : result).mutable_data();
  SlotNumbers slots{{}, entries.count};
  if (entries.count < a.nse()) {
    slots.numbers = {integers_of(entries.columns.back())};
    PLAIT_ON_DEVICE(fill_bytes, op, out, a.nse() * size_of(working));
  }
  std::optional<Array> x_copy;
  std::optional<Array> y_copy;
  const SampledDots dots{.dtype = working,
                         .depth = depth,
                         .dense_rows = max(x.size(), y.size()) / max<int64_t>(depth, 1),
                         .x = prepared(op, x, working, x_copy),
                         .y = prepared(op, y, working, y_copy),
                         .x_rows = integers_of(x_rows),
                         .y_rows = integers_of(y_rows),
                         .slots = slots,
                         .out = out};
  if (entries.count > 0) PLAIT_ON_DEVICE(sample_dots, op, dots);
  if (working != dtype) {
    PLAIT_ON_DEVICE(spread_values, op, out, working, result, result.mutable_data());
  }
  if (a.tensor_format().levels().back().format == LevelFormat::delta) {
    PLAIT_ON_DEVICE(clear_fillers, op, a, result);
  }
  return result;
}

}  // namespace plait::sparse
