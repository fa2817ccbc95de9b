// A tensor's slots grouped into rows along one axis, and the reductions over those rows.
#pragma once

#include "sparse/convert/entries.hpp"
#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops {

/// The slots inside a tensor, listed row by row. A row's entries differ only along the axis.
struct AxisRows {
  /// [count + 1]: each row's first entry. Rows may be empty.
  IndexArray pos{};
  int64_t count = 0;
  SlotNumbers slots;
};

/// AxisRows together with the arrays that were made for them.
struct HeldAxisRows {
  AxisRows rows;
  HeldColumn pos = {};
  HeldColumn numbers = {};
};

/// Groups the slots by a sort. With `distinct`, it refuses two entries at one coordinate. It waits.
PLAIT_PER_DEVICE(HeldAxisRows sort_along_axis(const Operation& op, const Tensor& tensor, int axis,
                                              bool distinct))

/// What each slot is given.
enum class RowFunction : std::uint8_t {
  softmax,
  /// As softmax, but a zero is no entry, and stays 0.
  padded_softmax,
  /// The sum of the row.
  total,
};

/// Writes to `out` for each of the rows' slots. Both arrays have `dtype`, float32 or float64.
PLAIT_PER_DEVICE(void apply_along_rows(const Operation& op, const AxisRows& rows,
                                       RowFunction function, DType dtype, const void* values,
                                       void* out))

/// Returns, for each slot, the sum of its row, which the gradient of softmax needs. Slots outside
/// the tensor get 0.
Array row_totals(const Operation& op, const Tensor& tensor, int64_t axis);

/// Returns the values of the tensor's softmax.
Array softmax_values(const Operation& op, const Tensor& tensor, int64_t axis);

}  // namespace plait::detail::sparse_ops
