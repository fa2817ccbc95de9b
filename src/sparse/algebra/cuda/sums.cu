// The sum of all values on the GPU, as a tree. A thread adds values that lie far apart, so that
// neighbouring threads read neighbours.
#include "sparse/algebra/sums.hpp"

#include "primitives/loops.hpp"
#include "sparse/algebra/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {

void sum_all(const Operation& op, const TypedColumn& values, int64_t count, DType dtype,
             void* result) {
  const DType floating = dtype >= DType::complex64 ? DType::complex128 : DType::float64;
  const DType wide = is_index(dtype) ? DType::int64 : floating;
  TypedColumn terms = values;
  Array sums;
  do {
    const int64_t parts = ceil_div(count, algebra_tuning::thread_sum_terms);
    Array next = op.scratch(wide, {parts});
    void* to = next.mutable_data();
    for_each(
        op, parts, PLAIT_LAMBDA(int64_t part) {
          Number sum = terms[part];
          for (int64_t i = part + parts; i < count; i += parts) sum += terms[i];
          sum.store(wide, to, part);
        });
    sums = std::move(next);
    terms = {Column::packed(to, wide), wide};
    count = parts;
  } while (count > 1);
  if (dtype == DType::float16) check_cast(op, terms, 1, dtype);
  cast_values(op, terms, 1, dtype, result);
}

}  // namespace plait::detail::sparse_ops::cuda
