// One task's part of a product. A vector that runs along a sum has a fixed width, so every
// instruction set gives the same bits.
#pragma once

#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops::cpu {

/// A point on the walk through the rows, in which each entry and each row's end is one step.
struct RowCursor {
  int64_t row;
  int64_t entry;
};

/// Finishes the rows that end between the cursors, except the first, whose sums go to `head`.
/// The sums of the row that is left open go to `tail`.
template <class Isa>
void multiply_row_part(const Product& product, const BlockRows& rows, RowCursor from, RowCursor to,
                       void* head, void* tail);

inline constexpr int64_t diagonal_part_rows = 2048;

/// Finishes up to `diagonal_part_rows` rows.
template <class Isa>
void multiply_diagonal_part(const Product& product, const Diagonals& diagonals, int64_t begin,
                            int64_t end);

}  // namespace plait::detail::sparse_ops::cpu
