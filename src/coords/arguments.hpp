// Per-axis arguments, such as a stride, and the checks of them that the coordinate functions share.
#pragma once

#include "core/operation.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::coords {

/// One value per axis, in a form that kernels take by value.
template <class T>
struct AxisValues {
  T values[max_dims];

  PLAIT_INLINE T operator[](int axis) const { return values[axis]; }
};

/// Expands a Dims or PerAxis argument, which holds one value for all axes or one for each.
template <class Given>
auto for_each_axis(const Operation& op, const char* name, const Given& given, int dims) {
  if (given.size() != 1 && given.size() != dims) {
    op.fail(name, " must be one number or one for each of the ", dims, " axes, got ", given.size());
  }
  AxisValues<decltype(given[0])> result{};
  for (int axis = 0; axis < dims; ++axis) result.values[axis] = given[given.size() > 1 ? axis : 0];
  return result;
}

/// As for_each_axis, and refuses a value below 1.
inline AxisValues<int64_t> positive_for_each_axis(const Operation& op, const char* name,
                                                  const Dims& given, int dims) {
  for (const int64_t value : given) {
    if (value < 1) op.fail(name, " must be at least 1, got ", value);
  }
  return for_each_axis(op, name, given, dims);
}

}  // namespace plait::detail::coords
