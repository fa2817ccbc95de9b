// The sparse operand of a product, brought from any format into a layout that has kernels.
#pragma once

#include <optional>
#include <vector>

#include "sparse/matmul/product.hpp"
#include "sparse/matmul/shapes.hpp"
#include "sparse/tensor/tensor.hpp"

namespace plait::detail::sparse_ops {

/// A sparse tensor as CSR or BSR (`rows`), as CSC (`columns`) or as DIA (`diagonals`).
struct Operand {
  enum class Layout : std::uint8_t { rows, columns, diagonals };

  /// Chooses a layout for `a`, and borrows what it can. It waits only if it has to sort entries.
  Operand(const Operation& op, const Tensor& a, const ProductShapes& shapes, bool transpose);

  Layout layout = Layout::rows;
  BlockRows rows;
  Diagonals diagonals;
  /// If the diagonals are compact, where each stripe's slot 0 would be in `values`.
  Integers origins{};
  View values;
  bool padded;
  /// If the entries were sorted, the place of each one's value in `values`, counting from 1.
  IndexArray numbers{};
  /// The original tensor, if repeated coordinates had to be summed, which leaves `values` a copy.
  /// It borrows from `a`.
  std::optional<Tensor> summed_from;

 private:
  struct Axes;

  bool take_rows(const Operation& op, const Tensor& a, const Axes& axes, int64_t batches);
  bool take_listed_rows(const Operation& op, const Tensor& a, const Axes& axes);
  bool take_columns(const Operation& op, const Tensor& a, const Axes& axes);
  bool take_blocks(const Tensor& a, const Axes& axes);
  bool take_diagonals(const Tensor& a, const Axes& axes);
  void sort_entries(const Operation& op, const Tensor& a, const Axes& axes);
  IndexArray new_indices(const Operation& op, int64_t count, int64_t largest);

  std::vector<Array> arrays_;
  /// Jagged or structured rows as CSR, which borrows their values.
  std::optional<Tensor> listed_;
  std::optional<Tensor> sorted_;
};

}  // namespace plait::detail::sparse_ops
