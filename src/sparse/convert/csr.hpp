// Shortcuts for a matrix whose levels are one dense dimension over the other, compressed and in
// order. The dense one is called its rows here, so CSC counts as well as CSR.
#pragma once

#include "sparse/tensor/reader.hpp"

namespace plait::detail::sparse_ops {

/// The arrays and sizes of a CSR matrix with `count` entries.
struct CsrView {
  Integers pos;
  Integers crd;
  const void* val;
  DType dtype;
  int rows;
  int columns;
  int count;
};

/// Converts without a table of entries if this device has a shortcut to the target's format, and
/// returns whether it did. `row_dimension` is the source's dense dimension. `target` has no arrays
/// yet.
PLAIT_PER_DEVICE(bool convert_csr(const Operation& op, const CsrView& source, int row_dimension,
                                  Tensor& target))

/// The expression and the format that a level is expected to have.
struct LevelPattern {
  Expression expression;
  LevelFormat format;
};
/// Returns whether a format's levels are exactly these, all unique and ordered.
bool has_levels(const TensorFormat& format, std::initializer_list<LevelPattern> patterns);

/// Gives a tensor a new flat array.
inline void* allocate_array(const Operation& op, Tensor& tensor, int array, DType dtype,
                            int64_t count) {
  return TensorAccess::own(tensor, array, op.result(dtype, {count}));
}

inline IntegerSink allocate_indices(const Operation& op, Tensor& tensor, int array, int64_t count) {
  return {allocate_array(op, tensor, array, tensor.index_type(), count),
          size_of(tensor.index_type())};
}

}  // namespace plait::detail::sparse_ops
