// The loops over a tensor's slots that come before and after the sampled product's kernel.
#include "sparse/sddmm/slots.hpp"

#include "primitives/loops.hpp"
#include "sparse/tensor/reader.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

struct Steps {
  int64_t of[max_levels];
};

}  // namespace

HeldColumn weigh_coordinates(const Operation& op, const Entries& entries, const Dims& steps) {
  const Coordinates coordinates = entries.coordinates();
  Steps weights{};
  for (int d = 0; d < steps.size(); ++d) weights.of[d] = steps[d];
  HeldColumn result(op, DType::int64, entries.count);
  auto* to = static_cast<int64_t*>(result.mutable_data());
  for_each(
      op, entries.count, PLAIT_LAMBDA(int64_t entry) {
        int64_t sum = 0;
        for (int d = 0; d < coordinates.rank; ++d)
          sum += weights.of[d] * coordinates.columns[d][entry];
        to[entry] = sum;
      });
  return result;
}

void clear_fillers(const Operation& op, const Tensor& tensor, const Array& out) {
  const Gaps gaps(tensor.crd(tensor.num_levels() - 1));
  const auto widest = static_cast<int64_t>(low_bits(tensor.tensor_format().levels().back().bits));
  const TypedColumn values{Column::packed(tensor.val().data(), tensor.dtype()), tensor.dtype()};
  const DType dtype = out.dtype();
  void* to = out.mutable_data();
  for_each(
      op, tensor.nse(), PLAIT_LAMBDA(int64_t slot) {
        if (gaps[slot] == widest && values.is_zero(slot)) Number{}.store(dtype, to, slot);
      });
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
