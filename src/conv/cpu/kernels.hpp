// The CPU's vector kernels, in float or double.
#pragma once

#include "conv/split_k.hpp"

namespace plait::detail::conv::cpu {

/// The processor follows a longer row by itself.
PLAIT_INLINE void prefetch_row(const void* row, size_t bytes) {
  for (size_t byte = 0; byte < min<size_t>(bytes, 256); byte += 64) {
    __builtin_prefetch(static_cast<const char*>(row) + byte, 0, 2);
  }
}

/// Rows that later work needs. A kernel prefetches a few with each block of its sums: all at once,
/// they would fill the core's queue of misses and stall it.
struct Upcoming {
  const void* const* rows = nullptr;
  int count = 0;
  size_t bytes = 0;

  PLAIT_INLINE void prefetch(int most) {
    for (; most > 0 && count > 0; --most, --count) prefetch_row(*rows++, bytes);
  }
};

/// Up to tile_rows products of a row and one [depth, width] matrix, each added to a row of sums.
/// `width` is a multiple of 64 bytes.
template <class T>
struct RowProducts {
  const T* const* inputs;
  T* const* sums;
  int count;
  const T* matrix;
  int depth;
  int width;
};

template <class Isa, class T>
void add_products(Isa, const RowProducts<T>& products, int64_t input_column, int64_t sum_column,
                  Upcoming& upcoming);

/// Adds inputs[i] * weights, element by element, to sums[i]. Rows need no padding.
template <class Isa, class T>
void add_scaled(Isa, const T* const* inputs, T* const* sums, int count, const T* weights,
                int64_t width);

/// The rows of a chunk of hits. `right` rows can be read up to a multiple of 64 bytes.
template <class T>
struct RowPairs {
  const T* const* left;
  const T* const* right;
  int count;
};

/// Adds the outer products of left[i][left_column...] and right[i][right_column...] to the
/// [height, width] `sums`, whose width is a multiple of 64 bytes.
template <class Isa, class T>
void add_outer_products(Isa, const RowPairs<T>& pairs, int64_t left_column, int64_t right_column,
                        T* sums, int height, int width);

/// Adds left[i] * right[i], element by element, to `sums`. Rows need no padding.
template <class Isa, class T>
void add_elementwise(Isa, const RowPairs<T>& pairs, T* sums, int64_t width);

}  // namespace plait::detail::conv::cpu
