// NumPy's rules for the shape and type of a product, and how a batched one becomes a plain one.
//
// The batches of `a` are stacked into more rows. Those that b shares are stacked into more rows of
// b too, which makes `a` block diagonal. Those that b alone has become more columns.
#pragma once

#include <vector>

#include "core/operation.hpp"

namespace plait::detail::sparse_ops {

/// Says which of b's stacked matrices a batch of `a` meets.
struct SharedBatches {
  static constexpr int max_axes = 32;
  int axes = 0;
  /// The batch axes of `a`, and the step that each takes through b's matrices.
  int64_t extents[max_axes] = {};
  int64_t steps[max_axes] = {};

  PLAIT_INLINE int64_t matrix_of(int64_t batch) const {
    int64_t matrix = 0;
    for (int axis = axes - 1; axis >= 0; --axis) {
      matrix += batch % extents[axis] * steps[axis];
      batch /= extents[axis];
    }
    return matrix;
  }
};

/// The shape of a product's result, and the sizes of the plain product that computes it.
struct ProductShapes {
  ProductShapes(const Operation& op, const Dims& a, const Dims& b, bool transpose_a);

  Dims result;
  /// The shape of one matrix of `a`, after transposition.
  int64_t height = 1;
  int64_t width = 1;
  /// How many matrices `a` has, and how many of b's are stacked.
  int64_t batches = 1;
  int64_t stacked = 1;
  int64_t columns = 1;
  SharedBatches shared;
  /// The axes of b and of the result, in the order of the plain product. Empty if that is theirs.
  std::vector<int> b_order;
  std::vector<int> c_order;
};

/// The view with its axes in that order. It is read-only.
View reordered(const View& view, const std::vector<int>& order);

/// Returns numpy.result_type of a tensor's value type and any other. Two different 16-bit floating
/// types give float32.
DType promoted(DType a, DType b);

}  // namespace plait::detail::sparse_ops
