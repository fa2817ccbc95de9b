// Sums of all values, and of each row, on the GPU.
#include "sparse/algebra/sums.hpp"

#include "sparse/algebra/tuning.hpp"
#include "sparse/tensor/reduce_rows.hpp"

namespace plait::detail::sparse_ops::cuda {

// It is a tree. A thread adds values that lie far apart, so that neighbours read neighbours.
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

void sum_each_row(const Operation& op, const SortedRows& matrix, int64_t count, DType dtype,
                  void* result) {
  // Ordinary sums outgrow float16, so they are kept wide until they have been checked.
  const DType sum_type = dtype == DType::float16 ? DType::float64 : dtype;
  const Array wide = sum_type != dtype ? op.scratch(sum_type, {matrix.rows}) : Array();
  void* to = sum_type != dtype ? wide.mutable_data() : result;
  reduce_rows(
      op, matrix.pos, matrix.rows, count, ValueTerms{matrix.values},
      PLAIT_LAMBDA(int64_t row, const Number& sum) { sum.store(sum_type, to, row); });
  if (sum_type == dtype) return;
  const TypedColumn sums{Column::packed(to, sum_type), sum_type};
  check_cast(op, sums, matrix.rows, dtype);
  cast_values(op, sums, matrix.rows, dtype, result);
}

}  // namespace plait::detail::sparse_ops::cuda
