// Casting and filling the values of a tensor, on either device.
#include "sparse/tensor/values.hpp"

#include <cfloat>
#include <limits>

#include "primitives/loops.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

struct alignas(16) Line {
  uint64_t halves[2];
};

/// The least magnitude that rounds to infinity in a floating or complex type. For an integer type,
/// it is a bound on the magnitudes that it holds.
double overflow_threshold(DType dtype) {
  switch (dtype) {
    case DType::int32:
    case DType::int64: return 0x1p63;
    case DType::float16: return 0x1.ffep15;
    case DType::bfloat16: return 0x1.ffp127;
    case DType::float32:
    case DType::complex64: return 0x1.ffffffp127;
    default: return std::numeric_limits<double>::infinity();
  }
}

/// Whether a value is finite, and yet at least `threshold` in magnitude.
PLAIT_INLINE bool overflows(double value, double threshold) {
  const double magnitude = value < 0 ? -value : value;
  return magnitude >= threshold && magnitude <= DBL_MAX;
}

}  // namespace

void check_cast(const Operation& op, const TypedColumn& from, int64_t count, DType dtype) {
  const double threshold = overflow_threshold(dtype);
  const bool to_real = from.dtype >= DType::complex64 && dtype < DType::complex64;
  const bool to_integer = is_index(dtype) && from.dtype != DType::int32;
  const bool to_narrower = !is_index(dtype) && threshold < overflow_threshold(from.dtype);
  if (from.dtype == dtype || (!to_real && !to_integer && !to_narrower)) return;
  const bool narrow = dtype == DType::int32;
  const Fault fault = first_fault(
      op, count, PLAIT_LAMBDA(int64_t i)->int {
        const Number value = from[i];
        if (to_real && value.imaginary != 0) return 1;
        const auto real = value.as<double>();
        if (!to_integer)
          return overflows(real, threshold) || overflows(value.imaginary, threshold) ? 2 : 0;
        const bool fits =
            narrow ? real > -0x1p31 - 1 && real < 0x1p31 : real >= -0x1p63 && real < 0x1p63;
        return fits ? 0 : 3;
      });
  if (!fault) return;
  const char* causes[] = {"", "has an imaginary part", "overflows it and would become infinite",
                          "overflows it or is not a number"};
  op.fail("the values must fit dtype ", dtype, ", but one ", causes[fault.kind()]);
}

void cast_values(const Operation& op, const TypedColumn& from, int64_t count, DType dtype,
                 void* to) {
  if (from.dtype == dtype) {
    for_each(op, count, PLAIT_LAMBDA(int64_t i) { from.column.copy(i, to, i); });
    return;
  }
  for_each(op, count, PLAIT_LAMBDA(int64_t i) { from[i].store(dtype, to, i); });
}

void fill_bytes(const Operation& op, void* to, int64_t bytes, uint8_t byte) {
  const uint64_t word = byte * uint64_t{0x0101010101010101};
  const int64_t lines = bytes / 16;
  for_each(
      op, lines + bytes % 16, PLAIT_LAMBDA(int64_t i) {
        if (i < lines) {
          static_cast<Line*>(to)[i] = {{word, word}};
        } else {
          static_cast<uint8_t*>(to)[15 * lines + i] = byte;
        }
      });
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
