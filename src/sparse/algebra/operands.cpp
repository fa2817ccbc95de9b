// Reading a tensor's entries for algebra, and building the result from them.
#include "sparse/algebra/operands.hpp"

#include <algorithm>

namespace plait::detail::sparse_ops {

std::optional<SortedRows> SortedRows::of(const Tensor& tensor) {
  if (tensor.num_dimensions() != 2) return std::nullopt;
  const int row = tensor.tensor_format().levels()[0].expression.dimension;
  if (!has_levels(tensor.tensor_format(),
                  {{Expression::plain(row), LevelFormat::dense},
                   {Expression::plain(1 - row), LevelFormat::compressed}})) {
    return std::nullopt;
  }
  return SortedRows{integers_of(tensor.pos(1)), integers_of(tensor.crd(1)), values_column(tensor),
                    row, tensor.shape()[row]};
}

Dims every_axis(const Tensor& tensor) {
  Dims axes;
  for (int d = 0; d < tensor.num_dimensions(); ++d) axes.push_back(d);
  return axes;
}

Dims checked_axes(const Operation& op, const char* argument, const Dims& axes, int rank) {
  Dims checked;
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank) {
      op.fail(argument, " must be among the tensor's ", rank, " dimensions, but ", axis,
              " is out of range");
    }
    checked.push_back(axis < 0 ? axis + rank : axis);
    if (std::ranges::count(checked, checked[checked.size() - 1]) > 1) {
      op.fail(argument, " must not repeat a dimension, got ", axes);
    }
  }
  return checked;
}

Order order_by(const Dims& dimensions) {
  Order order;
  for (const int64_t d : dimensions) order.push_back(Expression::plain(static_cast<int>(d)));
  return order;
}

Entries stored_entries(const Operation& op, const Tensor& tensor) {
  const Zeros zeros = is_padded(tensor.tensor_format()) ? Zeros::drop : Zeros::keep;
  return PLAIT_ON_DEVICE(read_entries, op, tensor, zeros, INT64_MAX);
}

bool sum_repeats(const Operation& op, Entries& entries, const TensorFormat& format) {
  if (!may_repeat(format)) return false;
  const int64_t stored = entries.count;
  Order by_levels;
  for (const Level& level : format.levels()) by_levels.push_back(level.expression);
  PLAIT_ON_DEVICE(merge_duplicates, op, entries, by_levels, Duplicates::sum);
  if (entries.count == stored) return false;
  if (is_padded(format)) PLAIT_ON_DEVICE(drop_zeros, op, entries);
  return true;
}

Entries distinct_entries(const Operation& op, const Tensor& tensor) {
  Entries entries = stored_entries(op, tensor);
  sum_repeats(op, entries, tensor.tensor_format());
  return entries;
}

void keep_dimensions(Entries& entries, const Dims& kept, bool constant) {
  Entries result{{}, entries.count};
  for (const int64_t d : kept) {
    result.shape.push_back(entries.shape[static_cast<int>(d)]);
    result.columns.push_back(std::move(entries.columns[d]));
  }
  result.columns.push_back(std::move(entries.columns.back()));
  for (const Expression& key : entries.order) {
    const auto place = static_cast<int>(std::ranges::find(kept, key.dimension) - kept.begin());
    if (key.kind != Expression::Kind::plain || (place == kept.size() && !constant)) break;
    if (place < kept.size()) result.order.push_back(Expression::plain(place));
  }
  entries = std::move(result);
}

Tensor tensor_from_entries(const Operation& op, Entries entries, const TensorFormat& format,
                           DType index_type) {
  int64_t largest = entries.count;
  for (const int64_t extent : level_extents(format, entries.shape)) largest = max(largest, extent);
  const DType dtype = entries.values().dtype;
  return assemble(op, std::move(entries), false, format,
                  largest > INT32_MAX ? DType::int64 : index_type, Zeros::keep, dtype);
}

}  // namespace plait::detail::sparse_ops
