// The addresses that a view touches, for finding operands that may overlap.
#pragma once

#include <functional>

#include "plait/array.hpp"

namespace plait::detail::sparse_ops {

/// The smallest range of addresses that holds every element of a view.
class MemoryRange {
 public:
  explicit MemoryRange(const View& view)
      : begin_(static_cast<const char*>(view.data())), end_(begin_) {
    if (view.size() == 0) return;
    const int size = size_of(view.dtype());
    end_ += size;
    for (int axis = 0; axis < view.rank(); ++axis) {
      const std::int64_t reach = (view.shape()[axis] - 1) * view.strides()[axis] * size;
      (reach < 0 ? begin_ : end_) += reach;
    }
  }

  bool overlaps(const MemoryRange& other) const {
    const std::less<> before;
    return begin_ != end_ && other.begin_ != other.end_ && before(begin_, other.end_) &&
           before(other.begin_, end_);
  }

 private:
  const char* begin_;
  const char* end_;
};

}  // namespace plait::detail::sparse_ops
