// The members of Dims and View.
#include "plait/view.hpp"

#include <algorithm>

#include "core/message.hpp"

namespace plait {

using detail::fail;

Dims::Dims(std::span<const std::int64_t> values) : Dims() {
  for (const std::int64_t value : values) push_back(value);
}

void Dims::push_back(std::int64_t value) {
  if (size_ == max_rank) fail("Dims", "at most ", max_rank, " axes are supported");
  values_[size_++] = value;
}

View::View() noexcept = default;  // NOLINT(bugprone-exception-escape): one value fits a Dims

View::View(const void* data, DType dtype, const Dims& shape, const Dims& strides, Device device)
    : data_(data), dtype_(dtype), device_(device), shape_(shape), strides_(strides) {
  if (shape.size() != strides.size()) {
    fail("View", "shape ", shape, " needs one stride per axis, got ", strides);
  }
  size_ = std::ranges::count(shape, 0) > 0 ? 0 : 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("View", "extents must not be negative, got ", shape);
    if (__builtin_mul_overflow(size_, extent, &size_)) {
      fail("View", "shape ", shape, " has over 2^63 elements");
    }
  }
  if (size_ == 0) return;
  if (data == nullptr) fail("View", "data is null, but the shape is ", shape);
  const int alignment = size_of(dtype) / (dtype >= DType::complex64 ? 2 : 1);
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    fail("View", dtype, " data must be aligned to ", alignment, " bytes");
  }
}

View::View(void* data, DType dtype, const Dims& shape, const Dims& strides, Device device)
    : View(static_cast<const void*>(data), dtype, shape, strides, device) {
  writable_ = true;
}

Dims View::row_major_strides(const Dims& shape) {
  Dims strides = shape;
  std::uint64_t stride = 1;  // wraps for a shape that the constructor goes on to refuse
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(shape[axis]);
  }
  return strides;
}

void* View::mutable_data() const {
  if (!writable_) fail("View", "the array is read-only");
  return const_cast<void*>(data_);
}

bool View::is_contiguous() const {
  if (size_ == 0) return true;
  std::int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape_[axis] != 1 && strides_[axis] != stride) return false;
    stride *= shape_[axis];
  }
  return true;
}

void View::expect(DType dtype) const {
  if (dtype != dtype_) fail<TypeError>("View", "asked for ", dtype, " data, but it is ", dtype_);
}

}  // namespace plait
