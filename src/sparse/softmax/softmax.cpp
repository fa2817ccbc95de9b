// The entry point of the sparse softmax.
#include <algorithm>

#include "plait/sddmm.hpp"
#include "sparse/matmul/arguments.hpp"
#include "sparse/matmul/operand_kernels.hpp"
#include "sparse/softmax/rows.hpp"

namespace plait::detail::sparse_ops {
namespace {

/// Returns whether the last level lists each row's entries, so that its `pos` bounds the rows.
bool stores_rows(const TensorFormat& format, int axis) {
  const std::vector<Level>& levels = format.levels();
  const auto is_along = [&](const Level& level) { return uses(level.expression, axis); };
  const auto is_plain = [](const Level& level) {
    return level.expression.kind == Expression::Kind::plain;
  };
  return levels.back().format == LevelFormat::compressed && is_along(levels.back()) &&
         std::ranges::all_of(levels, is_plain) && !may_repeat(format) &&
         num_batch_levels(format) == 0;
}

Array along_rows(const Operation& op, const Tensor& tensor, int64_t given_axis,
                 RowFunction function) {
  const int rank = tensor.shape().size();
  op.expect_on_device("a", tensor.val());
  if (given_axis < -rank || given_axis >= rank) {
    op.fail("axis must be one of the ", rank, " axes of a, got ", given_axis);
  }
  if (tensor.dtype() >= DType::complex64) {
    op.fail<TypeError>("a must have real values, got ", tensor.dtype());
  }
  const auto axis = static_cast<int>((given_axis + rank) % rank);
  const DType dtype = is_integer(tensor.dtype()) ? DType::float64 : tensor.dtype();
  Array result = op.result(dtype, {tensor.nse()});
  if (tensor.nse() == 0) return result;

  const View& pos = tensor.pos(tensor.num_levels() - 1);
  const HeldAxisRows held =
      stores_rows(tensor.tensor_format(), axis)
          ? HeldAxisRows{{index_array(pos), pos.size() - 1, {{}, tensor.nse()}}}
          : PLAIT_ON_DEVICE(sort_along_axis, op, tensor, axis, function != RowFunction::total);
  const DType working = working_type(dtype);
  const Array wide = working != dtype ? op.scratch(working, {tensor.nse()}) : Array();
  void* out = (working != dtype ? wide : result).mutable_data();
  if (held.rows.slots.count < tensor.nse()) {
    PLAIT_ON_DEVICE(fill_bytes, op, out, tensor.nse() * size_of(working));
  }
  std::optional<Array> copy;
  PLAIT_ON_DEVICE(apply_along_rows, op, held.rows, function, working,
                  prepared(op, tensor.val(), working, copy), out);
  if (working != dtype) {
    PLAIT_ON_DEVICE(spread_values, op, out, working, result, result.mutable_data());
  }
  return result;
}

}  // namespace

Array row_totals(const Operation& op, const Tensor& tensor, int64_t axis) {
  return along_rows(op, tensor, axis, RowFunction::total);
}

Array softmax_values(const Operation& op, const Tensor& tensor, int64_t axis) {
  const bool padded = is_padded(tensor.tensor_format());
  return along_rows(op, tensor, axis, padded ? RowFunction::padded_softmax : RowFunction::softmax);
}

}  // namespace plait::detail::sparse_ops

namespace plait::sparse {

Tensor softmax(const Context& context, const Tensor& a, int axis) {
  PLAIT_USING_SUBJECT(sparse_ops);
  return owning(a, softmax_values(Operation(context, "softmax"), a, axis));
}

}  // namespace plait::sparse
