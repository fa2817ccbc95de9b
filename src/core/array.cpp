// Array's ownership of its memory. The functions that copy arrays are in primitives/copy.cpp.
#include "plait/array.hpp"

#include <utility>

#include "core/operation.hpp"

namespace plait {

Array::Array() noexcept = default;

Array::Array(Allocator& allocator, const Request& request, const Block& block)
    : View(block.data, request.dtype, request.shape, row_major_strides(request.shape),
           request.device),
      allocator_(&allocator),
      block_(block) {}

Array::Array(Array&& other) noexcept
    : View(std::exchange<View>(other, {})),
      allocator_(std::exchange(other.allocator_, nullptr)),
      block_(std::exchange(other.block_, {})) {}

Array& Array::operator=(Array&& other) noexcept {
  Array taken(std::move(other));
  std::swap<View>(*this, taken);
  std::swap(allocator_, taken.allocator_);
  std::swap(block_, taken.block_);
  return *this;
}

Array::~Array() {
  if (allocator_ != nullptr) allocator_->release(block_);
}

Array Array::empty(const Context& context, DType dtype, const Dims& shape) {
  return detail::Operation(context, "Array::empty").result(dtype, shape);
}

}  // namespace plait
