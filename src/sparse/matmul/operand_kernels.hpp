// The loops that bring operands into the form that the kernels take, and results out of it.
#pragma once

#include "sparse/matmul/product.hpp"
#include "sparse/matmul/shapes.hpp"

namespace plait::detail::sparse_ops {

/// Fills the row offsets `pos` from the ascending row numbers that `listed` has. Without `starts`
/// there is one for each entry, and otherwise one for each run of entries that `starts` bounds.
PLAIT_PER_DEVICE(void offsets_of_listed(const Operation& op, IndexArray listed, int64_t count,
                                        IndexArray starts, IndexArray pos, int64_t rows))

/// Joins offsets that start again from 0 in each batch.
PLAIT_PER_DEVICE(void join_offsets(const Operation& op, IndexArray each, int64_t batches,
                                   int64_t height, IndexArray pos))

/// Moves each batch's columns to where its matrix lies among b's stacked ones.
PLAIT_PER_DEVICE(void shift_columns(const Operation& op, const BlockRows& rows,
                                    const ProductShapes& shapes, IndexArray crd))

/// Fills `numbers` with 1, 2, 3 and so on.
PLAIT_PER_DEVICE(void count_from_one(const Operation& op, IndexArray numbers, int64_t count))

/// Sets to[i] = from[numbers[i] - 1], or from[i] without numbers, as `dtype`. Both are packed.
PLAIT_PER_DEVICE(void gather_values(const Operation& op, const void* from, DType from_type,
                                    IndexArray numbers, void* to, DType dtype, int64_t count))

/// Writes the conjugates of packed complex values to `to`, which may be `from`.
PLAIT_PER_DEVICE(void conjugate_values(const Operation& op, const void* from, void* to, DType dtype,
                                       int64_t count))

/// Writes packed values of type `from_type` to `data`, which is laid out as `to` is.
PLAIT_PER_DEVICE(void spread_values(const Operation& op, const void* from, DType from_type,
                                    const View& to, void* data))

}  // namespace plait::detail::sparse_ops
