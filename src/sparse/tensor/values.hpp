// The values of a tensor, with their type chosen at run time.
#pragma once

#include "primitives/sort/columns.hpp"

namespace plait::detail::sparse_ops {

/// A value of any of a tensor's types, held exactly.
struct Number {
  double real = 0;
  double imaginary = 0;
  int64_t integer = 0;
  bool is_integer = false;

  /// Adds another number. Integers wrap.
  PLAIT_INLINE void operator+=(const Number& other) {
    real += other.real;
    imaginary += other.imaginary;
    integer = static_cast<int64_t>(static_cast<uint64_t>(integer) + other.integer);
  }

  /// The value as a float, rounded to odd so that a second rounding, to 16 bits, is to nearest.
  PLAIT_INLINE float sticky_float() const {
    // Below 2^53 the double is exact. Above, a low bit stands for those that it would lose.
    const bool is_long = integer >= int64_t{1} << 53 || integer <= -(int64_t{1} << 53);
    const int64_t sticky = is_long && (integer & 2047) != 0 ? (integer & ~2047) | 2048 : integer;
    const double exact = is_integer ? static_cast<double>(sticky) : real;
    const auto nearest = static_cast<float>(exact);
    if (nearest == exact || exact != exact) return nearest;
    const bool rounded_away = exact > 0 ? nearest > exact : nearest < exact;
    return same_bits<float>((same_bits<uint32_t>(nearest) - (rounded_away ? 1 : 0)) | 1U);
  }

  template <class Real>
  PLAIT_INLINE Real as() const {
    return is_integer ? static_cast<Real>(integer) : static_cast<Real>(real);
  }

  /// Writes the value to to[i] as `dtype`. For an integer type it must fit, and is cut towards 0.
  PLAIT_INLINE void store(DType dtype, void* to, int64_t i) const {
    switch (dtype) {
      case DType::int32: static_cast<int32_t*>(to)[i] = as<int32_t>(); break;
      case DType::int64: static_cast<int64_t*>(to)[i] = as<int64_t>(); break;
      case DType::float16: static_cast<Float16*>(to)[i] = Float16(sticky_float()); break;
      case DType::bfloat16: static_cast<BFloat16*>(to)[i] = BFloat16(sticky_float()); break;
      case DType::float32: static_cast<float*>(to)[i] = as<float>(); break;
      case DType::float64: static_cast<double*>(to)[i] = as<double>(); break;
      case DType::complex64:
        static_cast<Pair<float>*>(to)[i] = {{as<float>(), static_cast<float>(imaginary)}};
        break;
      default: static_cast<Pair<double>*>(to)[i] = {{as<double>(), imaginary}};
    }
  }
};

/// A column of values together with their type.
struct TypedColumn {
  Column column;
  DType dtype;

  /// Whether value i is zero. -0.0 counts as zero.
  PLAIT_INLINE bool is_zero(int64_t i) const {
    if (column.size == 2) return (column.unit(i, 0) & 0x7FFFU) == 0;
    const uint32_t odd = is_index_type() ? ~0U : 0x7FFFFFFFU;
    const uint32_t even = dtype == DType::float64 || dtype == DType::complex128 ? ~0U : odd;
    uint32_t bits = 0;
    for (int u = 0; u < column.units(); ++u) bits |= column.unit(i, u) & (u % 2 == 0 ? even : odd);
    return bits == 0;
  }

  PLAIT_INLINE Number operator[](int64_t i) const {
    if (is_index_type()) return {0, 0, column[i], true};
    const uint32_t first = column.unit(i, 0);
    switch (dtype) {
      case DType::float16: return {same_bits<Float16>(static_cast<uint16_t>(first))};
      case DType::bfloat16: return {same_bits<float>(first << 16)};
      case DType::float32: return {same_bits<float>(first)};
      case DType::float64: return {double_at(i, 0)};
      case DType::complex64: return {same_bits<float>(first), same_bits<float>(column.unit(i, 1))};
      default: return {double_at(i, 0), double_at(i, 2)};
    }
  }

 private:
  PLAIT_INLINE bool is_index_type() const { return dtype == DType::int32 || dtype == DType::int64; }
  PLAIT_INLINE double double_at(int64_t i, int unit) const {
    return same_bits<double>(uint64_t{column.unit(i, unit + 1)} << 32 | column.unit(i, unit));
  }
};

/// Refuses a value that the type cannot stand for: a complex one in a real type, one outside an
/// integer type, or a finite one that would become infinite. It waits if there could be one.
PLAIT_PER_DEVICE(void check_cast(const Operation& op, const TypedColumn& from, int64_t count,
                                 DType dtype))

/// Copies values into a packed array of any type.
PLAIT_PER_DEVICE(void cast_values(const Operation& op, const TypedColumn& from, int64_t count,
                                  DType dtype, void* to))

/// Sets every byte of an array.
PLAIT_PER_DEVICE(void fill_bytes(const Operation& op, void* to, int64_t bytes, uint8_t byte = 0))

}  // namespace plait::detail::sparse_ops
