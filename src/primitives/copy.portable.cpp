#include "primitives/copy.hpp"

#include "primitives/loops.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

/// A view's axes, slowest first, with unit axes dropped and evenly spaced neighbours fused.
struct Axes {
  int rank = 0;
  int64_t extents[Dims::max_rank] = {1};
  int64_t strides[Dims::max_rank] = {1};
};

Axes axes_of(const View& view) {
  Axes axes;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t extent = view.shape()[axis];
    const int64_t stride = view.strides()[axis];
    if (extent == 1) continue;
    if (axes.rank > 0 && axes.strides[axes.rank - 1] == extent * stride) {
      axes.extents[axes.rank - 1] *= extent;
    } else {
      axes.extents[axes.rank++] = extent;
    }
    axes.strides[axes.rank - 1] = stride;
  }
  return axes;
}

template <class T>
void gather(const Operation& op, const View& source, T* to) {
  const auto* from = static_cast<const T*>(source.data());
  const Axes axes = axes_of(source);
  for_each(
      op, source.size(), PLAIT_LAMBDA(int64_t i) {
        int64_t rest = i;
        int64_t place = 0;
        for (int axis = axes.rank - 1; axis > 0; --axis) {
          place += rest % axes.extents[axis] * axes.strides[axis];
          rest /= axes.extents[axis];
        }
        to[i] = from[place + rest * axes.strides[0]];
      });
}

}  // namespace

void copy_strided(const Operation& op, const View& source, void* to) {
  visit_size(source.dtype(), [&]<class T>(T) { gather(op, source, static_cast<T*>(to)); });
}

bool narrow_integers(const Operation& op, const int64_t* from, int32_t* to, int64_t count) {
  return !first_fault(
      op, count, PLAIT_LAMBDA(int64_t i) {
        to[i] = static_cast<int32_t>(from[i]);
        return to[i] == from[i] ? 0 : 1;
      });
}

}  // namespace plait::detail::PLAIT_BACKEND
