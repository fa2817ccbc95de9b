// The CPU's SIMD micro-kernels for convolution, in float or double.
#pragma once

#include "conv/split_k.hpp"

namespace plait::detail::conv::cpu {

/// Prefetches the first 256 bytes of a row. The hardware's prefetcher follows a longer row by
/// itself.
PLAIT_INLINE void prefetch_row(const void* row, size_t bytes) {
  for (size_t byte = 0; byte < min<size_t>(bytes, 256); byte += 64) {
    __builtin_prefetch(static_cast<const char*>(row) + byte, 0, 2);
  }
}

/// A queue of rows to prefetch for later work. A kernel prefetches a few with each block of its
/// sums, because all at once they would fill the core's queue of cache misses and stall it.
struct PrefetchQueue {
  const void* const* rows = nullptr;
  int count = 0;
  size_t bytes = 0;

  PLAIT_INLINE void prefetch(int limit) {
    for (; limit > 0 && count > 0; --limit, --count) prefetch_row(*rows++, bytes);
  }
};

/// The columns in a panel of weights, which fill one cache line.
template <class T>
inline constexpr int panel_columns = 64 / sizeof(T);

/// A small GEMM: up to tile_rows input rows, each multiplied by one [depth, width] matrix and added
/// to its own row of sums. The matrix is stored as whole panels, [width / panel_columns, depth,
/// panel_columns], since the columns of a wide row-major one would share a few sets of the L1
/// cache.
template <class T>
struct RowProducts {
  const T* const* inputs;
  T* const* sums;
  int count;
  const T* matrix;
  int depth;
  int width;
};

/// Runs `products`, reading each input from `input_column` and each sum from `sum_column` on.
template <class Isa, class T>
void add_products(Isa, const RowProducts<T>& products, int64_t input_column, int64_t sum_column,
                  PrefetchQueue& upcoming);

/// The depthwise form: adds inputs[i] * weights, element by element, to sums[i]. Rows need no
/// padding.
template <class Isa, class T>
void add_scaled(Isa, const T* const* inputs, T* const* sums, int count, const T* weights,
                int64_t width);

/// The feature rows (`left`) and gradient rows (`right`) of a chunk of hits. A `right` row must be
/// readable up to the next multiple of 64 bytes.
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

/// The depthwise form: adds left[i] * right[i], element by element, to `sums`. Rows need no
/// padding.
template <class Isa, class T>
void add_elementwise(Isa, const RowPairs<T>& pairs, T* sums, int64_t width);

}  // namespace plait::detail::conv::cpu
