// The steps that take a part of a tensor: slices, lists of coordinates, triangles and diagonals.
#pragma once

#include "sparse/algebra/operands.hpp"

namespace plait::detail::sparse_ops {

/// The `count` coordinates start, start + step, ... of one dimension.
struct Progression {
  int64_t start;
  int64_t step;
  int64_t count;

  PLAIT_INLINE int64_t operator[](int64_t place) const { return start + place * step; }

  /// Returns the place of a coordinate among them, or -1.
  PLAIT_INLINE int64_t place_of(int64_t coordinate) const {
    const int64_t offset = coordinate - start;
    const int64_t place = step == 1 ? offset : offset / step;
    const bool within = static_cast<uint64_t>(place) < static_cast<uint64_t>(count);
    return within && place * step == offset ? place : -1;
  }
};

/// The diagonals from `lowest` to `highest`, each numbered as its column less its row.
struct DiagonalBand {
  int64_t lowest = -INT64_MAX;
  int64_t highest = INT64_MAX;

  bool is_whole() const { return lowest == -INT64_MAX && highest == INT64_MAX; }
  DiagonalBand transposed() const { return {-highest, -lowest}; }
};

/// Coordinates of one dimension, in any order and with any repeats.
struct CoordinateList {
  int dimension;
  int64_t count;
  /// The coordinates, as int64, all inside the dimension.
  HeldColumn coordinates;
  /// Whether each is greater than the one before.
  bool ascends;
};

/// Checks a user's list against the extent of its dimension. Negative coordinates count from the
/// end. It waits.
PLAIT_PER_DEVICE(CoordinateList checked_list(const Operation& op, const View& list, int dimension,
                                             int64_t extent))

/// What to take of a tensor.
struct TensorPart {
  /// The whole of a tensor of this shape.
  explicit TensorPart(const Dims& shape) {
    for (const int64_t extent : shape) ranges.push_back({0, 1, extent});
  }

  /// The coordinates of each dimension. That of `list` is whole here.
  std::vector<Progression> ranges;
  std::optional<CoordinateList> list;
  /// The diagonals of the last two dimensions.
  DiagonalBand band;
};

/// Returns the entries that lie in a part, with their coordinates in it. An entry comes once for
/// each time that the list names it. The result's `order` is left empty. It waits.
PLAIT_PER_DEVICE(Entries pick_entries(const Operation& op, const Entries& entries,
                                      const TensorPart& part))

/// Some rows of a matrix in compressed rows, and one range of columns in each.
struct RowWindow {
  /// The rows. If they are `listed`, only the count matters.
  Progression rows;
  const int64_t* listed;
  int64_t first_column;
  int64_t columns;
  DiagonalBand band;
};

/// Copies a window of `tensor`, whose arrays `matrix` has, in the same format. It reads only the
/// window's rows, and waits.
PLAIT_PER_DEVICE(Tensor cut_window(const Operation& op, const Tensor& tensor,
                                   const SortedRows& matrix, const RowWindow& window))

namespace cpu {
/// Takes a part that has every row of a matrix in compressed rows, in the same format. It returns
/// nothing if a column repeats, or if the matrix has too few entries to merit a table of columns.
std::optional<Tensor> pick_columns(const Operation& op, const Tensor& tensor,
                                   const TensorPart& part);
}  // namespace cpu

/// Writes the `count` elements of a diagonal, which lies inside the matrix. It never waits.
PLAIT_PER_DEVICE(void find_diagonal(const Operation& op, const SortedRows& matrix, int64_t k,
                                    int64_t count, void* result))

/// Refuses a tensor that has no diagonals.
inline void expect_matrices(const Operation& op, const Tensor& tensor) {
  if (tensor.num_dimensions() >= 2) return;
  op.fail("the tensor must have at least 2 dimensions, got the shape ", tensor.shape());
}

/// Refuses a coordinate that lies outside its dimension, even when counted from the end.
[[noreturn]] inline void refuse_subscript(const Operation& op, int64_t coordinate, int dimension,
                                          int64_t extent) {
  op.fail<sparse::IndexError>(coordinate, " is out of range for dimension ", dimension,
                              ", whose extent is ", extent);
}

}  // namespace plait::detail::sparse_ops
