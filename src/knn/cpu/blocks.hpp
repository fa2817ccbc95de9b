// Rows stored in blocks, [blocks, dims, fan_out], for CPU scans that measure one point against all
// rows. The last block is padded with NaN.
#pragma once

#include "core/operation.hpp"
#include "knn/spatial/tree.hpp"

namespace plait::detail::neighbors::cpu {

PLAIT_INLINE int64_t blocks_for(int64_t rows) { return ceil_div<int64_t>(rows, fan_out); }

/// Fills the blocks [begin, end).
template <class T>
PLAIT_INLINE void fill_blocks(Rows<T> rows, int64_t begin, int64_t end, T* blocks) {
  for (int64_t row = begin * fan_out; row < end * fan_out; ++row) {
    T* const to = blocks + row / fan_out * fan_out * rows.dims + row % fan_out;
    for (int64_t axis = 0; axis < rows.dims; ++axis) {
      to[axis * fan_out] = row < rows.count ? rows[row][axis] : static_cast<T>(__builtin_nan(""));
    }
  }
}

/// Returns the rows in blocks, as scratch.
Array in_blocks(const Operation& op, const Clouds& rows);

/// Writes the squared distances from a point to the rows of `count` blocks.
template <class Isa, class T>
void measure_blocks(Isa, const T* blocks, int64_t count, int dims, const T* point, T* distances);

}  // namespace plait::detail::neighbors::cpu
