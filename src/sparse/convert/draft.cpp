// The arrays of a tensor that is being written, and the width of its indices.
#include "sparse/convert/draft.hpp"

#include <utility>

namespace plait::detail::sparse_ops {

void* Draft::allocate(int array, DType dtype, int64_t per_batch) const {
  Dims shape = batch_shape;
  shape.push_back(per_batch);
  return TensorAccess::own(tensor, array, op.result(dtype, shape));
}

void Draft::make_room(const char* what, int64_t count) {
  if (!may_widen || count <= largest_integer(tensor.index_type()))
    return expect_fits(op, what, count, tensor.index_type());
  Tensor wide =
      TensorAccess::blank(tensor.tensor_format(), tensor.shape(), DType::int64, op.device());
  for (int array = 0; array < TensorAccess::val(tensor); ++array) {
    if (!TensorAccess::owner(tensor, array)) continue;
    const View& from = TensorAccess::view(tensor, array);
    const TypedColumn indices{Column::packed(from.data(), from.dtype()), from.dtype()};
    void* to = TensorAccess::own(wide, array, op.result(DType::int64, from.shape()));
    PLAIT_ON_DEVICE(cast_values, op, indices, from.size(), DType::int64, to);
  }
  narrow = std::exchange(tensor, std::move(wide));
}

void Draft::refuse_unequal(int64_t batch, int64_t children) const {
  op.fail("BATCH levels need equal counts in every batch, but batch ", batch,
          " does not hold its share of ", children, " among ", batches,
          "; BatchedCSR, or any format with DENSE batch levels, takes unequal counts");
}

}  // namespace plait::detail::sparse_ops
