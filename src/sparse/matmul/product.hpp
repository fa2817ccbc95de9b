// What a product kernel is given. Batches, transposition and mixed types are gone by now:
// c [rows, columns] = a [rows, inner] times b [inner, columns], with b and c packed.
#pragma once

#include "plait/semiring.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::sparse_ops {

using sparse::Semiring;

/// Integers that can be searched, and written if they are our own.
struct IndexArray : Integers {
  PLAIT_INLINE void set(int64_t i, int64_t value) const {
    if (wide) {
      static_cast<int64_t*>(const_cast<void*>(data))[i] = value;
    } else {
      static_cast<int32_t*>(const_cast<void*>(data))[i] = static_cast<int32_t>(value);
    }
  }
  /// The first place in [low, high) whose value is above `limit`, or else `high`.
  PLAIT_INLINE int64_t first_above(int64_t low, int64_t high, int64_t limit) const {
    return partition_point(low, high, [&](int64_t i) { return (*this)[i] <= limit; });
  }
};

/// Where `count` entries have their values in a tensor's `val`.
struct SlotNumbers {
  /// Each entry's slot, counting from 1. Without data, the entries are the slots in their order.
  IndexArray numbers{};
  int64_t count = 0;

  PLAIT_INLINE int64_t operator[](int64_t entry) const {
    return numbers.data == nullptr ? entry : numbers[entry] - 1;
  }
};

/// The factor alpha or beta.
struct Factor {
  double real;
  double imaginary = 0;

  PLAIT_INLINE bool is(double value) const { return real == value && imaginary == 0; }
};

/// One product, c = alpha * a @ b + beta * c, apart from the pattern of `a`.
struct Product {
  /// The type of the values, of b and of c. It is never a 16-bit type.
  DType dtype;
  Semiring semiring;
  int64_t rows;
  int64_t inner;
  int64_t columns;
  /// Whether a zero among the values stands for no entry.
  bool padded = false;
  const void* values = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  Factor alpha{1};
  Factor beta{0};
  /// Whether a GPU takes the rows from last to first, which changes no sum. A plan alternates, so
  /// that each run starts on the part of `a` that the last one left in the L2 cache.
  bool backwards = false;
};

/// The pattern of a BSR matrix: `count` rows of blocks, with `entries` blocks of `height` x `width`
/// in all. CSR has blocks of 1 x 1. The last blocks may overhang the matrix.
struct BlockRows {
  IndexArray pos{};
  IndexArray crd{};
  int64_t count = 0;
  int64_t entries = 0;
  int64_t height = 1;
  int64_t width = 1;
  bool column_major = false;

  PLAIT_INLINE bool is_plain() const { return height == 1 && width == 1; }
};

/// Returns whether a product is CSR times a vector.
inline bool is_spmv(const Product& product, const BlockRows& rows) {
  return product.columns == 1 && rows.is_plain();
}

/// The pattern of a DIA matrix. Each diagonal or antidiagonal is stored as one stripe of slots.
struct Diagonals {
  IndexArray offsets{};
  int64_t count = 0;
  /// A row meets a stripe in the column row_sign * row + offset_sign * offset.
  int row_sign = 1;
  int offset_sign = 1;
  /// Whether a stripe has a slot for each row, or else for each column.
  bool by_row = true;
};

}  // namespace plait::detail::sparse_ops
