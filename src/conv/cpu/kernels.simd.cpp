// Register-blocked GEMM micro-kernels for the convolution and its weight gradient. Both keep a
// block of sums in registers, a few rows by a few vectors.
#include "conv/cpu/kernels.hpp"

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"

namespace plait::detail::conv::cpu {
namespace {

// A block's sums take 24 of AVX-512's 32 registers, or 12 of the other instruction sets' 16.
constexpr int block_rows = 6;
constexpr int block_vectors = vector_bytes == 64 ? 4 : 2;

template <class T, int Rows, int Vectors>
struct Block {
  Vector<T> sums[Rows][Vectors] = {};

  /// Adds the outer product of scalar(0), scalar(1), ... and `row`, whose panels lie `step` apart.
  template <class Scalar>
  PLAIT_INLINE void add(const Scalar& scalar, const T* row, int64_t step = panel_columns<T>) {
    Vector<T> parts[Vectors];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      parts[v] =
          load(row + v * lanes<T> / panel_columns<T> * step + v * lanes<T> % panel_columns<T>);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vector<T> factor = scalar(r) - Vector<T>{};  // unlike adding 0, this costs nothing
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) sums[r][v] = multiply_add<T>(factor, parts[v], sums[r][v]);
    }
  }

  template <class Row>
  PLAIT_INLINE void add_to(const Row& row) const {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      T* to = row(r);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        store(to + v * lanes<T>, load(to + v * lanes<T>) + sums[r][v]);
      }
    }
  }
};

/// Covers [height, width] with blocks, calling work(Block, first row, first column) for each.
template <class T, int Vectors = block_vectors, class Work>
PLAIT_INLINE void for_each_block(int height, int width, const Work& work, int column = 0) {
  for (; column + Vectors * lanes<T> <= width; column += Vectors * lanes<T>) {
    int row = 0;
    for (; row + block_rows <= height; row += block_rows) {
      work(Block<T, block_rows, Vectors>{}, row, column);
    }
    for (; row + 2 <= height; row += 2) work(Block<T, 2, Vectors>{}, row, column);
    if (row < height) work(Block<T, 1, Vectors>{}, row, column);
  }
  if constexpr (Vectors > 1) for_each_block<T, Vectors / 2>(height, width, work, column);
}

template <class T>
PLAIT_INLINE void add_row_product(const T* a, const T* b, T* sums, int64_t width) {
  int64_t i = 0;
  for (; i + lanes<T> <= width; i += lanes<T>) {
    store(sums + i, multiply_add<T>(load(a + i), load(b + i), load(sums + i)));
  }
  for (; i < width; ++i) sums[i] += a[i] * b[i];
}

}  // namespace

template <class Isa, class T>
void add_products(Isa, const RowProducts<T>& products, int64_t input_column, int64_t sum_column,
                  PrefetchQueue& upcoming) {
  const auto work = [&]<int Rows, int Vectors>(Block<T, Rows, Vectors> block, int row, int column) {
    upcoming.prefetch(Rows);
    const T* inputs[Rows];
    for (int r = 0; r < Rows; ++r) inputs[r] = products.inputs[row + r] + input_column;
    constexpr int panel = panel_columns<T>;
    const int64_t step = int64_t{products.depth} * panel;
    const T* weights = products.matrix + column / panel * step + column % panel;
    for (int i = 0; i < products.depth; ++i, weights += panel) {
      block.add([&](int r) { return inputs[r][i]; }, weights, step);
    }
    block.add_to([&](int r) { return products.sums[row + r] + sum_column + column; });
  };
  for_each_block<T>(products.count, products.width, work);
}

template <class Isa, class T>
void add_scaled(Isa, const T* const* inputs, T* const* sums, int count, const T* weights,
                int64_t width) {
  for (int i = 0; i < count; ++i) add_row_product(inputs[i], weights, sums[i], width);
}

template <class Isa, class T>
void add_outer_products(Isa, const RowPairs<T>& pairs, int64_t left_column, int64_t right_column,
                        T* sums, int height, int width) {
  const auto work = [&]<int Rows, int Vectors>(Block<T, Rows, Vectors> block, int row, int column) {
    for (int i = 0; i < pairs.count; ++i) {
      const T* left = pairs.left[i] + left_column + row;
      block.add([&](int r) { return left[r]; }, pairs.right[i] + right_column + column);
    }
    block.add_to([&](int r) { return sums + int64_t{row + r} * width + column; });
  };
  for_each_block<T>(height, width, work);
}

template <class Isa, class T>
void add_elementwise(Isa, const RowPairs<T>& pairs, T* sums, int64_t width) {
  for (int i = 0; i < pairs.count; ++i) add_row_product(pairs.left[i], pairs.right[i], sums, width);
}

#define PLAIT_INSTANTIATE(T)                                                                      \
  template void add_products(PLAIT_ISA, const RowProducts<T>&, int64_t, int64_t, PrefetchQueue&); \
  template void add_scaled<PLAIT_ISA, T>(PLAIT_ISA, std::add_pointer_t<const T> const*,           \
                                         std::add_pointer_t<T> const*, int, const T*, int64_t);   \
  template void add_outer_products(PLAIT_ISA, const RowPairs<T>&, int64_t, int64_t,               \
                                   std::add_pointer_t<T>, int, int);                              \
  template void add_elementwise(PLAIT_ISA, const RowPairs<T>&, std::add_pointer_t<T>, int64_t);
PLAIT_INSTANTIATE(float)
PLAIT_INSTANTIATE(double)

}  // namespace plait::detail::conv::cpu
