// The CPU's vector kernels, in float or double.
#pragma once

#include "conv/split.hpp"

namespace plait::detail::cpu {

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
void add_products(Isa, const RowProducts<T>& products, int64_t input_column, int64_t sum_column);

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

}  // namespace plait::detail::cpu
