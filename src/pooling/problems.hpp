// The checked arguments of the pooling functions, and the functions that solve them on each device.
#pragma once

#include "coords/arguments.hpp"
#include "core/operation.hpp"
#include "plait/pooling.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::pooling {

/// Packed row numbers. Any that is not below `limit`, or is negative, stands for no row.
struct RowNumbers {
  /// Without data, entry i is row i.
  const int32_t* data;
  int32_t limit;

  PLAIT_INLINE int32_t operator[](int64_t i) const {
    return data != nullptr ? data[i] : static_cast<int32_t>(i);
  }
  PLAIT_INLINE bool is_row(int32_t number) const {
    return static_cast<uint32_t>(number) < static_cast<uint32_t>(limit);
  }
};

/// What a reduction or its gradient reads and writes. Both are packed, [rows, channels].
struct Operands {
  const void* input;
  void* output;
  DType dtype;
  int64_t channels;
  Reduce reduce;
};

/// A kernel map, [taps, targets], with a weight for each entry or none.
struct Windows {
  RowNumbers map;
  int32_t taps;
  int64_t targets;
  /// float64 beside float64 features, and otherwise float32.
  const void* weights;
};

/// `argmax` receives the tap of each maximum, unless it is null.
PLAIT_PER_DEVICE(void pool_windows(const Operation& op, const Operands& operands,
                                   const Windows& windows, int32_t* argmax))
PLAIT_PER_DEVICE(void pool_windows_grad(const Operation& op, const Operands& operands,
                                        const Windows& windows, const int32_t* argmax))

/// Places, divided into segments, and the row at each place.
struct Segments {
  Batches places;
  RowNumbers order;
};

/// Allocates a reduction's result, and points `operands` and `argmax` at it. The latter is null
/// without `keep_argmax`.
inline Pooled allocate_result(const Operation& op, int64_t rows, bool keep_argmax,
                              Operands& operands, int32_t*& argmax) {
  const Dims shape{rows, operands.channels};
  Pooled result{op.result(operands.dtype, shape), {}};
  if (keep_argmax) result.argmax = op.result(DType::int32, shape);
  operands.output = result.values.mutable_data();
  argmax = keep_argmax ? result.argmax->mutable_data<int32_t>() : nullptr;
  return result;
}

/// It allocates the output itself, which a GPU's host can do while the first kernel runs.
PLAIT_PER_DEVICE(Pooled reduce_segments(const Operation& op, Operands operands,
                                        const Segments& segments, bool keep_argmax))
PLAIT_PER_DEVICE(void reduce_segments_grad(const Operation& op, const Operands& operands,
                                           const Segments& segments, const int32_t* argmax))

/// Where coordinates lie in a dense array. Steps are the array's strides, in elements.
struct DenseGrid {
  Clouds clouds;
  RowNumbers order;
  coords::AxisValues<int64_t> origin, stride, shape, cell_steps;
  int64_t cloud_step;
  int64_t channel_step;
};

/// Returns the first row of the coordinates that is no cell of the grid, or -1. It waits.
PLAIT_PER_DEVICE(int64_t find_row_off_grid(const Operation& op, const DenseGrid& grid))
/// Copies rows into their cells, and leaves the other cells as they are.
PLAIT_PER_DEVICE(void scatter_cells(const Operation& op, const Operands& operands,
                                    const DenseGrid& grid))
PLAIT_PER_DEVICE(void gather_cells(const Operation& op, const Operands& operands,
                                   const DenseGrid& grid))

/// Sets memory to zero.
PLAIT_PER_DEVICE(void clear(const Operation& op, void* data, int64_t bytes))

/// Copies int64 row numbers to int32. One that does not fit becomes -1.
PLAIT_PER_DEVICE(void narrow_rows(const Operation& op, const int64_t* from, int32_t* to,
                                  int64_t count))

/// Returns the first place that holds no row, or a row that another place holds too, or else -1.
/// It waits.
PLAIT_PER_DEVICE(int64_t find_bad_place(const Operation& op, RowNumbers order, int64_t places))

}  // namespace plait::detail::pooling
