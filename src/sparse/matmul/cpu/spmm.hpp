// One task's part of SpMV or SpMM on the CPU, built for each instruction set. A SIMD vector that
// runs along a sum has a fixed width, so every instruction set gives the same bits.
#pragma once

#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops::cpu {

/// A point on the merge path: the walk through the rows in which each entry and each row's end is
/// one step.
struct RowCursor {
  int64_t row;
  int64_t entry;
};

/// Finishes the rows that end between the cursors, except the first, whose sums go to `head`.
/// The sums of the row that is left open go to `tail`.
template <class Isa>
void multiply_row_part(const Product& product, const BlockRows& rows, RowCursor from, RowCursor to,
                       void* head, void* tail);

/// The most rows in one task of a DIA product.
inline constexpr int64_t diagonal_part_rows = 2048;

/// Computes the rows of a DIA product from `begin` to `end`, at most `diagonal_part_rows` of them.
/// `origins` says where each stripe's slot 0 is among the values, or would be.
template <class Isa>
void multiply_diagonal_part(const Product& product, const Diagonals& diagonals,
                            const int64_t* origins, int64_t begin, int64_t end);

}  // namespace plait::detail::sparse_ops::cpu
