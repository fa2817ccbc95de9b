// A tensor whose levels are being written, outermost first, from sorted entries.
#pragma once

#include "sparse/tensor/reader.hpp"

namespace plait::detail::sparse_ops {

/// The state that the writers of all kinds of level share.
struct Draft {
  const Operation& op;
  Entries& entries;
  Tensor& tensor;
  /// Whether a count past int32 makes the indices int64. Otherwise it is refused.
  bool may_widen;
  Dims batch_shape{};
  int64_t batches = 1;
  /// The number of positions in each batch, at the level written last.
  int64_t positions = 1;
  /// The arrays from before the indices were widened, which may hold columns of the entries.
  std::optional<Tensor> narrow{};

  const std::vector<Level>& levels() const { return tensor.tensor_format().levels(); }
  /// The number of positions in all batches, which are the parents of the next level.
  int64_t count_parents() const {
    return count_slots(op, batches, positions, entries.values().dtype);
  }

  /// Gives the tensor a new array, with a row for each batch.
  void* allocate(int array, DType dtype, int64_t per_batch) const;
  IntegerSink allocate_indices(int array, int64_t per_batch) const {
    return {allocate(array, tensor.index_type(), per_batch), size_of(tensor.index_type())};
  }
  /// Sees to it that the index type holds `count`, which a message calls `what`.
  void make_room(const char* what, int64_t count);
  /// Refuses a level of `children` positions in all, of which `batch` has too few or too many.
  [[noreturn]] void refuse_unequal(int64_t batch, int64_t children) const;
};

/// Each entry's parent, counted across batches, and its coordinate at the level to be written.
struct Children {
  Column parents;
  Column coordinates;
  int64_t count;
};

/// Writes a STRUCTURED level from children that ascend, moves the draft down to it, and returns
/// each entry's position. It waits.
PLAIT_PER_DEVICE(HeldColumn write_structured(const Operation& op, Draft& draft, int at,
                                             const Children& children))

}  // namespace plait::detail::sparse_ops
