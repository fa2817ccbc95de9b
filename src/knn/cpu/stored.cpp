// The lengths of 16-bit rows, and their working rows.
#include "knn/cpu/stored.hpp"

#include "core/half.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/loops.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// It sums as convert_rows does, so that the unit rows have the same bits.
template <class Narrow>
double length_of(const Narrow* row, int dims) {
  double sum = 0;
  for (int axis = 0; axis < dims; ++axis) {
    const double value = static_cast<float>(row[axis]);
    sum += value * value;
  }
  return length_or_mark(sum);
}

}  // namespace

void measure_lengths(const Operation& op, const Clouds& rows, double* lengths) {
  for_each(op, rows.count(), [=](int64_t row) {
    lengths[row] = rows.dtype == DType::float16 ? length_of(rows.rows<Float16>()[row], rows.dims)
                                                : length_of(rows.rows<BFloat16>()[row], rows.dims);
  });
}

void widen_row(const StoredRows& stored, int64_t row, float* to) {
  visit_isa([&](auto isa) { widen_row(isa, stored, row, to); });
}

Clouds working_rows(const Operation& op, const StoredRows& stored, const uint8_t* allowed,
                    Array& memory) {
  const Clouds& rows = stored.rows;
  const bool narrow = is_narrow(rows.dtype);
  if (!narrow && allowed == nullptr) return rows;
  memory = op.scratch(working_type(rows.dtype), {rows.count(), rows.dims});
  const Clouds working{memory.data(), memory.dtype(), rows.dims, rows.batches};
  if (narrow) {
    auto* const to = memory.mutable_data<float>();
    parallel_for(op.threads(), rows.count(), 1024, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) widen_row(stored, row, to + row * rows.dims);
    });
  }
  if (allowed != nullptr) mask_rows(op, narrow ? working : rows, allowed, memory.mutable_data());
  return working;
}

}  // namespace plait::detail::neighbors::cpu
