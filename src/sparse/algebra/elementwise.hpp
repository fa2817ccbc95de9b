// The steps of elementwise algebra: maps over one tensor's slots, and merges of two tensors.
#pragma once

#include "sparse/algebra/arithmetic.hpp"
#include "sparse/algebra/operands.hpp"

namespace plait::detail::sparse_ops {

/// Returns the element that each slot stands for. It never waits.
PLAIT_PER_DEVICE(sparse::SlotCoordinates list_slots(const Operation& op, const Tensor& tensor))

/// A dense operand that is read at a tensor's slots.
struct Broadcast {
  /// The operand's first element. Without data there is no such operand.
  TypedColumn elements;
  /// For each axis along which the operand varies, the slots' coordinates and its stride.
  int axes = 0;
  Column coordinates[max_levels] = {};
  int64_t strides[max_levels] = {};
  /// Which slots lie inside the tensor, or null if all do.
  const bool* mask = nullptr;
  /// If the tensor is in compressed rows, their offsets and number, and the operand's stride from
  /// row to row. The first axis above then stands for the columns.
  Integers pos = {};
  int64_t rows = 0;
  int64_t row_stride = 0;
};

/// A formula of each stored value and a second operand, which is `dense` or else `scalar`.
struct ValueMap {
  Formula formula;
  TypedColumn values;
  int64_t count;
  /// Whether a zero is padding, which stays 0.
  bool padded;
  Number scalar;
  Broadcast dense;
};

/// Writes a result for each slot. It never waits.
PLAIT_PER_DEVICE(void map_values(const Operation& op, const ValueMap& map))

/// Merges two tables of distinct entries, which both ascend by all the `dimensions`. A product
/// gives their intersection, and a sum or difference their union. It waits.
PLAIT_PER_DEVICE(Entries merge_entries(const Operation& op, const Entries& a, const Entries& b,
                                       const Dims& dimensions, Arithmetic what, DType dtype))

namespace cpu {
/// Does the same to two matrices with the same levels and index type, row by row. `result` has no
/// arrays yet, and its index type must hold their two counts together.
void merge_rows(const Operation& op, const SortedRows& a, const SortedRows& b, Arithmetic what,
                DType dtype, Tensor& result);
/// Does the same if the rows of b are the columns of `a`, both have the same entries, and those are
/// not scattered. Otherwise it returns false, and `result` is of no use.
bool merge_mirrored(const Operation& op, const SortedRows& a, const SortedRows& b, Arithmetic what,
                    DType dtype, Tensor& result);
}  // namespace cpu

}  // namespace plait::detail::sparse_ops
