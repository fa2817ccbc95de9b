#include "sparse/values.hpp"

#include "primitives/loops.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

struct alignas(16) Line {
  uint64_t halves[2];
};

}  // namespace

void check_cast(const Operation& op, const TypedColumn& from, int64_t count, DType dtype) {
  const bool to_real = from.dtype >= DType::complex64 && dtype < DType::complex64;
  const bool to_integer = is_index(dtype) && from.dtype != DType::int32;
  if (from.dtype == dtype || (!to_real && !to_integer)) return;
  const bool narrow = dtype == DType::int32;
  const Fault fault = first_fault(
      op, count, PLAIT_LAMBDA(int64_t i)->int {
        const Number value = from[i];
        const auto real = value.as<double>();
        const bool fits =
            narrow ? real > -0x1p31 - 1 && real < 0x1p31 : real >= -0x1p63 && real < 0x1p63;
        return value.imaginary != 0 ? 1 : (to_integer && !fits ? 2 : 0);
      });
  if (!fault) return;
  op.fail("the values must fit dtype ", dtype, ", but one ",
          fault.kind() == 1 ? "has an imaginary part" : "overflows it or is not a number");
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

}  // namespace plait::detail::PLAIT_BACKEND
