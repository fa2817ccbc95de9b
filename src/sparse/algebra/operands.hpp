// The two forms in which algebra reads a tensor: a table of entries, which suits every format, and
// compressed rows, which spare the table where the levels are of that kind.
#pragma once

#include "plait/sparse_algebra.hpp"
#include "sparse/convert/csr.hpp"

namespace plait::detail::sparse_ops {

inline TypedColumn values_column(const Tensor& tensor) {
  return {Column::packed(tensor.val().data(), tensor.dtype()), tensor.dtype()};
}

/// A matrix whose levels are one dense dimension over the other, compressed, unique and ordered.
/// The dense one is called its rows, so CSC counts as well as CSR.
struct SortedRows {
  Integers pos;
  Integers crd;
  TypedColumn values;
  int row_dimension;
  int64_t rows;

  /// Returns the arrays of a tensor, if its levels are such.
  static std::optional<SortedRows> of(const Tensor& tensor);
};

/// Returns 0, 1, ... for each dimension of a tensor.
Dims every_axis(const Tensor& tensor);
/// Checks that an argument names distinct dimensions, and returns them counted from the front.
Dims checked_axes(const Operation& op, const char* argument, const Dims& axes, int rank);
/// The order that ascends by these dimensions.
Order order_by(const Dims& dimensions);

/// Lists a tensor's entries without its padding. They repeat if the tensor's elements do.
Entries stored_entries(const Operation& op, const Tensor& tensor);
/// Sums the entries that `format` lets repeat, and returns whether there were any.
bool sum_repeats(const Operation& op, Entries& entries, const TensorFormat& format);
/// Lists a tensor's entries without padding or repeats.
Entries distinct_entries(const Operation& op, const Tensor& tensor);

/// Keeps only these dimensions of the entries, in this order. `constant` says that all entries
/// agree in the others, which then do not matter to how they are sorted.
void keep_dimensions(Entries& entries, const Dims& kept, bool constant);

/// Builds a tensor from distinct entries. Its indices are int64 if `index_type` is too narrow.
Tensor tensor_from_entries(const Operation& op, Entries entries, const TensorFormat& format,
                           DType index_type);

/// What a transposition does to a format.
struct Transposition {
  Transposition(const Operation& op, const TensorFormat& source, const Dims& axes);

  /// The axes, counted from the front.
  Dims order;
  /// The format to convert to first, if a BATCH dimension moves.
  std::optional<TensorFormat> unbatched;
  TensorFormat format;
};

}  // namespace plait::detail::sparse_ops
