// Converts real values to a floating type, on both devices.
#include "knn/transfers.hpp"

#include "core/half.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::neighbors::PLAIT_BACKEND {
namespace {

template <class From, class T>
void convert(const Operation& op, const From* from, int64_t count, T* to) {
  for_each(
      op, count, PLAIT_LAMBDA(int64_t i) { to[i] = static_cast<T>(static_cast<double>(from[i])); });
}

}  // namespace

void convert_reals(const Operation& op, const void* from, DType dtype, const View& to) {
  visit_real(dtype, [&]<class From>(From) {
    const auto* const values = static_cast<const From*>(from);
    if (to.dtype() == DType::float32)
      return convert(op, values, to.size(), to.mutable_data<float>());
    convert(op, values, to.size(), to.mutable_data<double>());
  });
}

}  // namespace plait::detail::neighbors::PLAIT_BACKEND
