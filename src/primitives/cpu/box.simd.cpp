// The bounding box of packed rows, as a SIMD reduction to minima and maxima.
#include "primitives/cpu/box.hpp"

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"

namespace plait::detail::cpu {

template <class Isa, class T>
Box bounding_box(Isa, Rows<T> rows) {
  const int dims = rows.dims;
  Box box{};
  for (int axis = 0; axis < dims; ++axis) box.low[axis] = box.high[axis] = rows[0][axis];
  const auto include = [&box](int axis, T low, T high) {
    box.low[axis] = min<int64_t>(box.low[axis], low);
    box.high[axis] = max<int64_t>(box.high[axis], high);
  };

  // `dims` vectors hold a whole number of rows, so a lane of every dims-th vector keeps its axis.
  constexpr int64_t cached_rows = 1024;
  const int64_t whole = rows.count / lanes<T> * lanes<T>;
  for (int64_t first = 0; first < whole; first += cached_rows) {
    const int64_t last = min(first + cached_rows, whole);
    for (int part = 0; part < dims; ++part) {
      const int skip = part * lanes<T>;
      Vector<T> low = load(rows[first] + skip);
      Vector<T> high = low;
      for (int64_t row = first; row < last; row += lanes<T>) {
        const Vector<T> values = load(rows[row] + skip);
        low = values < low ? values : low;
        high = values > high ? values : high;
      }
      for (int lane = 0, axis = skip % dims; lane < lanes<T>; ++lane) {
        include(axis, low[lane], high[lane]);
        axis = axis + 1 == dims ? 0 : axis + 1;
      }
    }
  }
  for (int64_t row = whole; row < rows.count; ++row) {
    for (int axis = 0; axis < dims; ++axis) include(axis, rows[row][axis], rows[row][axis]);
  }
  return box;
}

template Box bounding_box(PLAIT_ISA, Rows<int32_t>);
template Box bounding_box(PLAIT_ISA, Rows<int64_t>);

}  // namespace plait::detail::cpu
