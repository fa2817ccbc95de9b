// The arithmetic on values, written once for every type and both devices.
//
// Floating values are computed in float64 and then rounded. For a sum, product or quotient of
// narrower real values, that gives the same bits as their own type's arithmetic.
#pragma once

#include <cmath>

#include "sparse/tensor/values.hpp"

namespace plait::detail::sparse_ops {

enum class Arithmetic : std::uint8_t { add, subtract, multiply, divide, negative, abs, conj };

/// The type argument of a loop that reads its values' types at run time. A loop that is given a C++
/// type instead has the same source, and the compiler removes the choices.
struct AnyValueType {};

/// Calls visit(T{}) for the real types that get loops of their own on a CPU, if all the values
/// have `one_type`. Otherwise it calls visit(AnyValueType{}).
template <class Visit>
void visit_value_type(DType dtype, bool one_type, const Visit& visit) {
  if (one_type && dtype == DType::float32) return visit(float{});
  if (one_type && dtype == DType::float64) return visit(double{});
  if (one_type && is_index(dtype)) return visit_index(dtype, visit);
  visit(AnyValueType{});
}

/// Reads a value of a packed column, or 0 unless it is `present`. It reads the memory either way.
template <class T>
PLAIT_INLINE Number number_at(const TypedColumn& values, int64_t i, bool present = true) {
  if constexpr (std::is_same_v<T, AnyValueType>) {
    const Number value = values[i];
    return present ? value : Number{0, 0, 0, value.is_integer};
  } else {
    // A mask, since a merge's choices cannot be predicted.
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const auto bits = same_bits<Bits>(static_cast<const T*>(values.column.data)[i]);
    const T value = same_bits<T>(static_cast<Bits>(bits & -static_cast<Bits>(present)));
    if constexpr (std::is_integral_v<T>) {
      return {0, 0, value, true};
    } else {
      return {value};
    }
  }
}

/// Reads an element of an array of any type, even one that no tensor can hold.
PLAIT_INLINE Number element_at(const TypedColumn& array, int64_t i) {
  const void* data = array.column.data;
  int64_t integer = 0;
  switch (array.dtype) {
    case DType::bool_: integer = static_cast<const uint8_t*>(data)[i] != 0 ? 1 : 0; break;
    case DType::uint8: integer = static_cast<const uint8_t*>(data)[i]; break;
    case DType::int8: return {0, 0, static_cast<const std::int8_t*>(data)[i], true};
    case DType::int16: integer = static_cast<const std::int16_t*>(data)[i]; break;
    case DType::uint16:
    case DType::uint32: integer = array.column.unit(i, 0); break;
    case DType::uint64: return {static_cast<double>(static_cast<const uint64_t*>(data)[i])};
    default: return array[i];
  }
  return {0, 0, integer, true};
}

/// An operation, and the packed array that takes its results.
struct Formula {
  Arithmetic what;
  DType dtype;
  void* result;

  /// Writes the result for x and y. An operation of one operand ignores y.
  template <class T>
  PLAIT_INLINE void write(int64_t place, const Number& x, const Number& y) const {
    if constexpr (std::is_integral_v<T>) {
      static_cast<T*>(result)[place] = static_cast<T>(of_integers(x.integer, y.integer));
    } else if constexpr (std::is_floating_point_v<T>) {
      static_cast<T*>(result)[place] = of_reals(x.as<T>(), y.as<T>());
    } else {
      of_numbers(x, y).store(dtype, result, place);
    }
  }

  template <class T>
  PLAIT_INLINE void write_zero(int64_t place) const {
    if constexpr (std::is_same_v<T, AnyValueType>) {
      Number{}.store(dtype, result, place);
    } else {
      static_cast<T*>(result)[place] = 0;
    }
  }

 private:
  /// Integers wrap, as NumPy's do. They are never divided.
  PLAIT_INLINE int64_t of_integers(int64_t x, int64_t y) const {
    const auto bits = static_cast<uint64_t>(x);
    if (what == Arithmetic::add) return static_cast<int64_t>(bits + y);
    if (what == Arithmetic::subtract) return static_cast<int64_t>(bits - y);
    if (what == Arithmetic::multiply) return static_cast<int64_t>(bits * y);
    const bool negates = what == Arithmetic::negative || (what == Arithmetic::abs && x < 0);
    return static_cast<int64_t>(negates ? 0 - bits : bits);
  }

  template <class Real>
  PLAIT_INLINE Real of_reals(Real x, Real y) const {
    if (what == Arithmetic::add) return x + y;
    if (what == Arithmetic::subtract) return x - y;
    if (what == Arithmetic::multiply) return x * y;
    if (what == Arithmetic::divide) return x / y;
    if (what == Arithmetic::negative) return -x;
    return what == Arithmetic::abs ? std::fabs(x) : x;
  }

  PLAIT_INLINE Number of_numbers(const Number& x, const Number& y) const {
    if (dtype == DType::int32 || dtype == DType::int64) {
      return {0, 0, of_integers(x.integer, y.integer), true};
    }
    const auto a = x.as<double>();
    const auto c = y.as<double>();
    const double b = x.imaginary;
    const double d = y.imaginary;
    if (what == Arithmetic::abs && b != 0) return {::hypot(a, b)};
    if (dtype < DType::complex64) return {of_reals(a, c)};
    if (what == Arithmetic::multiply) return {a * c - b * d, a * d + b * c};
    if (what == Arithmetic::divide) return complex_quotient(a, b, c, d);
    return {of_reals(a, c), what == Arithmetic::conj ? -b : of_reals(b, d)};
  }

  /// Returns (a + bi) / (c + di) by Smith's method, which squares neither c nor d.
  PLAIT_INLINE static Number complex_quotient(double a, double b, double c, double d) {
    if (d == 0) return {a / c, b / c};
    if (std::fabs(c) >= std::fabs(d)) {
      const double ratio = d / c;
      const double scale = c + d * ratio;
      return {(a + b * ratio) / scale, (b - a * ratio) / scale};
    }
    const double ratio = c / d;
    const double scale = c * ratio + d;
    return {(a * ratio + b) / scale, (b * ratio - a) / scale};
  }
};

}  // namespace plait::detail::sparse_ops
