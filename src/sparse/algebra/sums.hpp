// The sums that need no sort. Each adds in an order that no thread count changes.
#pragma once

#include "sparse/algebra/operands.hpp"

namespace plait::detail::sparse_ops::cpu {

/// Whether the functions below take values of this type. Their results have the same type, or
/// int64 for int32.
constexpr bool sums_directly(DType dtype) {
  return is_index(dtype) || dtype == DType::float32 || dtype == DType::float64;
}

/// Writes the sum of `count` packed values.
void sum_all(const Operation& op, const TypedColumn& values, int64_t count, void* result);

/// Writes the sum of each row.
void sum_each_row(const Operation& op, const SortedRows& matrix, void* result);

/// Writes for each key below `extent` the sum of the values that have it. Both columns are packed.
void sum_by_key(const Operation& op, const Integers& keys, const TypedColumn& values, int64_t count,
                int64_t extent, void* result);

}  // namespace plait::detail::sparse_ops::cpu

namespace plait::detail::sparse_ops::cuda {

/// Writes the sum of one or more values of any type, as `dtype`. It waits only for float16.
void sum_all(const Operation& op, const TypedColumn& values, int64_t count, DType dtype,
             void* result);

/// Does the same for each row of a matrix that has `count` entries.
void sum_each_row(const Operation& op, const SortedRows& matrix, int64_t count, DType dtype,
                  void* result);

}  // namespace plait::detail::sparse_ops::cuda
