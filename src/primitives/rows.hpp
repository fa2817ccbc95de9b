// Plain descriptions of packed arrays, which kernels take by value.
#pragma once

#include "core/portable.hpp"
#include "plait/dtype.hpp"
#include "primitives/search.hpp"

namespace plait::detail {

/// The most axes that coordinates may have.
inline constexpr int max_dims = 8;

/// A packed row-major array, [count, dims].
template <class T>
struct Rows {
  const T* data;
  int64_t count;
  int dims;

  PLAIT_INLINE const T* operator[](int64_t row) const { return data + row * dims; }
};

/// One step of a lexicographic comparison: an earlier column outweighs all later ones together.
/// It is arithmetic because g++ 12 miscompiles, at -O3, a loop that assigns -1 or 1 on a condition.
template <class T>
PLAIT_INLINE int compare_next(int order, T a, T b) {
  return 2 * order + static_cast<int>(a > b) - static_cast<int>(a < b);
}

/// Negative, zero or positive as row a comes before, equals or follows row b.
template <class T>
PLAIT_INLINE int compare_rows(const T* a, const T* b, int dims) {
  int order = 0;
  for (int axis = 0; axis < dims; ++axis) order = compare_next(order, a[axis], b[axis]);
  return order;
}

/// Inclusive limits on each axis.
struct Box {
  int64_t low[max_dims];
  int64_t high[max_dims];
};

/// Reads an array of int32 or int64, chosen at run time. It serves where reading is too small a
/// part of the work to merit a template.
struct Integers {
  const void* data;
  bool wide;

  PLAIT_INLINE int64_t operator[](int64_t i) const {
    return wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }
};

/// Writes to an array of integers of `size` bytes each. The values must be known to fit.
struct IntegerSink {
  void* data;
  int size;

  PLAIT_INLINE void set(int64_t i, int64_t value) const {
    if (size == 4) {
      static_cast<int32_t*>(data)[i] = static_cast<int32_t>(value);
    } else if (size == 8) {
      static_cast<int64_t*>(data)[i] = value;
    } else if (size == 2) {
      static_cast<uint16_t*>(data)[i] = static_cast<uint16_t>(value);
    } else {
      static_cast<uint8_t*>(data)[i] = static_cast<uint8_t>(value);
    }
  }
};

/// The division of rows into clouds. With one cloud, `boundaries` is never read.
struct Batches {
  Integers boundaries;
  int64_t clouds;
  int64_t rows;

  /// The first row of a cloud, for 0 to `clouds`. It is a valid row or `rows` whatever the
  /// boundaries hold, so that unchecked ones cannot send a kernel out of its arrays.
  PLAIT_INLINE int64_t begin(int64_t cloud) const {
    if (cloud == 0) return 0;
    return cloud == clouds ? rows : clamp<int64_t>(boundaries[cloud], 0, rows);
  }

  /// The cloud that holds a row, by binary search.
  PLAIT_INLINE int64_t cloud_of(int64_t row) const {
    return partition_point(1, clouds, [&](int64_t cloud) { return boundaries[cloud] <= row; }) - 1;
  }
};

/// A batch of coordinates: integers to sort or map, or floats to search among.
struct Clouds {
  const void* data;
  DType dtype;
  int dims;
  Batches batches;

  PLAIT_INLINE int64_t count() const { return batches.rows; }
  template <class T>
  PLAIT_INLINE Rows<T> rows() const {
    return {static_cast<const T*>(data), batches.rows, dims};
  }
};

/// Packed rows that are not divided into several clouds.
PLAIT_INLINE Clouds one_cloud(const void* data, DType dtype, int64_t count, int dims) {
  return {data, dtype, dims, {{nullptr, false}, 1, count}};
}

}  // namespace plait::detail
