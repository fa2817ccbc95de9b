// Index arithmetic for a view of any strides.
#pragma once

#include "core/portable.hpp"
#include "plait/view.hpp"

namespace plait::detail {

/// Maps an element's number to its offset in memory. It keeps the axes slowest first, with unit
/// axes dropped and evenly spaced neighbours fused.
class Strided {
 public:
  explicit Strided(const View& view) {
    for (int axis = 0; axis < view.rank(); ++axis) {
      const int64_t extent = view.shape()[axis];
      const int64_t stride = view.strides()[axis];
      if (extent == 1) continue;
      if (rank_ > 0 && strides_[rank_ - 1] == extent * stride) {
        extents_[rank_ - 1] *= extent;
      } else {
        extents_[rank_++] = extent;
      }
      strides_[rank_ - 1] = stride;
    }
  }

  /// Returns the offset, in elements, of the element with this number in row-major order.
  PLAIT_INLINE int64_t operator[](int64_t number) const {
    int64_t place = 0;
    for (int axis = rank_ - 1; axis > 0; --axis) {
      place += number % extents_[axis] * strides_[axis];
      number /= extents_[axis];
    }
    return place + number * strides_[0];
  }

 private:
  int rank_ = 0;
  int64_t extents_[Dims::max_rank] = {1};
  int64_t strides_[Dims::max_rank] = {1};
};

}  // namespace plait::detail
