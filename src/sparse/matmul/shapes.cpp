// The shape and the type of a product, by the rules of numpy.matmul.
#include "sparse/matmul/shapes.hpp"

#include <algorithm>

namespace plait::detail::sparse_ops {
namespace {

bool is_complex_type(DType dtype) { return dtype >= DType::complex64; }

/// Returns the size of the smallest floating type that NumPy lets hold the type's values, or their
/// parts.
int floating_size(DType dtype) {
  if (is_complex_type(dtype)) return size_of(dtype) / 2;
  return is_floating(dtype) ? size_of(dtype) : std::min(8, 2 * size_of(dtype));
}

}  // namespace

ProductShapes::ProductShapes(const Operation& op, const Dims& a, const Dims& b, bool transpose_a) {
  const auto refuse = [&](const auto&... reason) {
    op.fail("cannot multiply a ", a, transpose_a ? ", transposed," : "", " by b ", b, ": ",
            reason...);
  };
  if (a.size() == 0 || b.size() == 0) refuse("each needs at least one axis");
  const int a_batches = std::max(0, a.size() - 2);
  const int b_batches = std::max(0, b.size() - 2);
  width = a[a.size() - 1];
  if (a.size() > 1) {
    height = a[a_batches];
    if (transpose_a) std::swap(height, width);
  }
  if (width != b[b_batches]) refuse(width, " columns meet ", b[b_batches], " rows");

  const int batch_axes = std::max(a_batches, b_batches);
  std::vector<int> b_later;
  std::vector<int> c_later;
  shared.axes = a_batches;
  for (int axis = 0; axis < batch_axes; ++axis) {
    const int a_axis = axis - (batch_axes - a_batches);
    const int b_axis = axis - (batch_axes - b_batches);
    const int64_t a_extent = a_axis < 0 ? 1 : a[a_axis];
    const int64_t b_extent = b_axis < 0 ? 1 : b[b_axis];
    if (a_extent != b_extent && a_extent != 1 && b_extent != 1) {
      refuse("batches of ", a_extent, " and ", b_extent, " do not broadcast");
    }
    const bool b_alone = a_extent == 1 && b_extent != 1;
    result.push_back(b_alone ? b_extent : a_extent);
    (b_alone ? c_later : c_order).push_back(axis);
    if (b_axis >= 0) (b_alone ? b_later : b_order).push_back(b_axis);
    if (a_axis < 0) continue;
    shared.extents[a_axis] = a_extent;
    shared.steps[a_axis] = b_alone || b_extent == 1 ? 0 : 1;
  }
  if (a.size() > 1) {
    c_order.push_back(result.size());
    result.push_back(height);
  }
  b_order.push_back(b_batches);
  if (b.size() > 1) {
    b_later.push_back(b_batches + 1);
    c_later.push_back(result.size());
    result.push_back(b[b_batches + 1]);
  }
  b_order.insert(b_order.end(), b_later.begin(), b_later.end());
  c_order.insert(c_order.end(), c_later.begin(), c_later.end());
  if (std::ranges::is_sorted(b_order)) b_order.clear();
  if (std::ranges::is_sorted(c_order)) c_order.clear();

  double elements = 1;
  for (const int64_t extent : result) elements *= static_cast<double>(extent);
  if (elements > 0x1p56) op.fail<MemoryError>("the result, ", result, ", does not fit in memory");
  if (elements == 0) {
    columns = 0;
    return;
  }
  for (const int axis : b_later) columns *= b[axis];
  for (int axis = a_batches - 1; axis >= 0; --axis) {
    batches *= shared.extents[axis];
    if (shared.steps[axis] == 0) continue;
    shared.steps[axis] = stacked;
    stacked *= shared.extents[axis];
  }
}

View reordered(const View& view, const std::vector<int>& order) {
  Dims shape;
  Dims strides;
  for (const int axis : order) {
    shape.push_back(view.shape()[axis]);
    strides.push_back(view.strides()[axis]);
  }
  return {view.data(), view.dtype(), shape, strides, view.device()};
}

DType promoted(DType a, DType b) {
  if (a == b || b == DType::bool_) return a;
  if (is_integer(a) && is_integer(b)) {
    if (b == DType::uint64) return DType::float64;
    return size_of(b) < 4 || b == DType::int32 ? a : DType::int64;
  }
  const int size = std::max(floating_size(a), floating_size(b));
  if (is_complex_type(a) || is_complex_type(b)) {
    return size == 8 ? DType::complex128 : DType::complex64;
  }
  if (size == 2 && is_integer(b)) return a;
  return size == 8 ? DType::float64 : DType::float32;
}

}  // namespace plait::detail::sparse_ops
