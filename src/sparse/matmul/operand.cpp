// Recognises the formats that the product kernels can read in place, and converts the others to
// CSR.
#include "sparse/matmul/operand.hpp"

#include <algorithm>
#include <utility>

#include "sparse/convert/listed_rows.hpp"
#include "sparse/format/format.hpp"
#include "sparse/matmul/arguments.hpp"
#include "sparse/matmul/operand_kernels.hpp"

#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops {
namespace {

using Kind = Expression::Kind;

bool is(const Level& level, LevelFormat format, int dimension) {
  return level.format == format && level.expression == Expression::plain(dimension);
}

}  // namespace

/// The dimensions of `a` that give the product's rows and that are summed. A vector has no `row`.
struct Operand::Axes {
  int row;
  int inner;
};

Operand::Operand(const Operation& op, const Tensor& given, const ProductShapes& shapes,
                 bool transpose)
    : values(given.val()),
      padded(is_padded(given.tensor_format())),
      listed_(PLAIT_ON_DEVICE(list_rows, op, given)) {
  const Tensor& a = listed_ ? *listed_ : given;
  const int rank = a.shape().size();
  Axes axes{rank - 2, rank - 1};
  if (transpose && rank > 1) std::swap(axes.row, axes.inner);
  rows.count = shapes.batches * shapes.height;
  rows.entries = a.nse();
  if (a.nse() == 0) {
    layout = Layout::diagonals;  // none
    return;
  }
  const bool repeats = may_repeat(a.tensor_format());
  if (rank == 2 && !repeats &&
      (take_blocks(a, axes) || take_diagonals(a, axes) || take_listed_rows(op, a, axes) ||
       (shapes.columns <= max_scattered_columns && take_columns(op, a, axes)))) {
    return;
  }
  if (repeats || !take_rows(op, a, axes, shapes.batches)) sort_entries(op, a, axes);
  if (rows.entries == 0) {
    layout = Layout::diagonals;
  } else if (shapes.stacked > 1) {
    const IndexArray crd = new_indices(op, rows.entries, shapes.stacked * shapes.width);
    PLAIT_ON_DEVICE(shift_columns, op, rows, shapes, crd);
    rows.crd = crd;
  }
}

IndexArray Operand::new_indices(const Operation& op, int64_t count, int64_t largest) {
  const DType dtype = largest > INT32_MAX ? DType::int64 : DType::int32;
  return index_array(arrays_.emplace_back(op.result(dtype, {count})));
}

/// Uses `a` in place, and returns true, if it is a sparse vector, or CSR under any DENSE or BATCH
/// levels.
bool Operand::take_rows(const Operation& op, const Tensor& a, const Axes& axes, int64_t batches) {
  const std::vector<Level>& levels = a.tensor_format().levels();
  const int last = a.shape().size() - 1;
  if (std::ssize(levels) != last + 1 || !is(levels[last], LevelFormat::compressed, axes.inner)) {
    return false;
  }
  const bool restarts = levels[0].format == LevelFormat::batch;
  for (int level = 0; level < last; ++level) {
    const bool is_row = level == last - 1;
    const LevelFormat format = restarts && !is_row ? LevelFormat::batch : LevelFormat::dense;
    if (!is(levels[level], format, is_row ? axes.row : level)) return false;
  }
  rows.pos = index_array(a.pos(last));
  rows.crd = index_array(a.crd(last));
  if (restarts) {
    const IndexArray pos = new_indices(op, rows.count + 1, rows.entries);
    PLAIT_ON_DEVICE(join_offsets, op, rows.pos, batches, rows.count / batches, pos);
    rows.pos = pos;
  }
  return true;
}

/// Uses `a` in place, with new row offsets, and returns true, if it is COO or DCSR.
bool Operand::take_listed_rows(const Operation& op, const Tensor& a, const Axes& axes) {
  const std::vector<Level>& levels = a.tensor_format().levels();
  if (levels.size() != 2 || !is(levels[0], LevelFormat::compressed, axes.row) ||
      !levels[0].is_ordered()) {
    return false;
  }
  const bool has_runs = is(levels[1], LevelFormat::compressed, axes.inner);
  if (!has_runs && !is(levels[1], LevelFormat::singleton, axes.inner)) return false;
  rows.pos = new_indices(op, rows.count + 1, rows.entries);
  rows.crd = index_array(a.crd(1));
  PLAIT_ON_DEVICE(offsets_of_listed, op, index_array(a.crd(0)), a.crd(0).size(),
                  has_runs ? index_array(a.pos(1)) : IndexArray{}, rows.pos, rows.count);
  return true;
}

/// Uses `a` in place, and returns true, if it is stored by columns, as CSC is, and lies on a CPU.
bool Operand::take_columns(const Operation& op, const Tensor& a, const Axes& axes) {
  if (op.device().is_cuda() || padded) return false;
  const Axes swapped{axes.inner, axes.row};
  const int64_t count = std::exchange(rows.count, a.shape()[axes.inner]);
  if (take_rows(op, a, swapped, 1) || take_listed_rows(op, a, swapped)) {
    layout = Layout::columns;
    return true;
  }
  rows.count = count;
  return false;
}

/// Uses `a` in place, and returns true, if it is BSR with blocks that are not too wide.
bool Operand::take_blocks(const Tensor& a, const Axes& axes) {
  const std::vector<Level>& levels = a.tensor_format().levels();
  if (levels.size() != 4) return false;
  const int64_t height = levels[0].expression.operand;
  const int64_t width = levels[1].expression.operand;
  const bool column_major = levels[2].expression.dimension == axes.inner;
  const auto has = [&](int level, LevelFormat format, Expression expression) {
    return levels[level].format == format && levels[level].expression == expression;
  };
  if (!has(0, LevelFormat::dense, Expression::quotient(axes.row, height)) ||
      !has(1, LevelFormat::compressed, Expression::quotient(axes.inner, width)) ||
      !has(column_major ? 3 : 2, LevelFormat::dense, Expression::remainder(axes.row, height)) ||
      !has(column_major ? 2 : 3, LevelFormat::dense, Expression::remainder(axes.inner, width)) ||
      width > max_block_width) {
    return false;
  }
  rows = {index_array(a.pos(1)),
          index_array(a.crd(1)),
          ceil_div(rows.count, height),
          a.crd(1).size(),
          height,
          width,
          column_major};
  return true;
}

/// Uses `a` in place, and returns true, if it is DIA with few enough diagonals.
bool Operand::take_diagonals(const Tensor& a, const Axes& axes) {
  const std::vector<Level>& levels = a.tensor_format().levels();
  const Expression& outer = levels[0].expression;
  if (levels.size() != 2 || !outer.is_diagonal()) return false;
  if (levels[1].compact && a.device().is_cuda()) return false;
  const int64_t count = a.crd(0).size();
  if (count > std::max(few_diagonals, rows.count)) return false;
  const bool is_sum = outer.kind == Kind::sum;
  diagonals = {index_array(a.crd(0)), count, is_sum ? -1 : 1,
               is_sum || outer.dimension == axes.inner ? 1 : -1,
               levels[1].expression.dimension == axes.row};
  layout = Layout::diagonals;
  if (levels[1].compact) origins = {a.pos(1).data(), a.index_type() == DType::int64};
  return true;
}

/// Converts `a` to CSR. Unless entries may repeat, it converts the slots' numbers and not their
/// values, so that a plan sees values that change later.
void Operand::sort_entries(const Operation& op, const Tensor& a, const Axes& axes) {
  const int last = a.shape().size() - 1;
  std::vector<Level> levels(last + 1);
  for (int axis = 0; axis < last; ++axis) {
    levels[axis] = {Expression::plain(axis == last - 1 ? axes.row : axis)};
  }
  levels[last] = {Expression::plain(axes.inner), LevelFormat::compressed};
  const TensorFormat format(a.tensor_format().dimensions(), std::move(levels));
  const int64_t largest = std::max(a.nse(), *std::ranges::max_element(a.shape()));
  const ConvertOptions options{largest >= INT32_MAX ? DType::int64 : DType::int32};

  if (may_repeat(a.tensor_format())) {
    sorted_ = convert(op, a, format, options);
    summed_from = borrowing(a, a.val());
    values = sorted_->val();
  } else {
    sorted_ = convert(op, with_slot_numbers(op, a, *options.index_type), format, options);
    numbers = index_array(sorted_->val());
  }
  rows.pos = index_array(sorted_->pos(last));
  rows.crd = index_array(sorted_->crd(last));
  rows.entries = sorted_->nse();
}

}  // namespace plait::detail::sparse_ops
