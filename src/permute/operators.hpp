// The unary operators and the type conversions around them, for every device.
#pragma once

#include <cmath>
#include <type_traits>

#include "core/types.hpp"
#include "permute/problem.hpp"

namespace plait::detail::permutation {

// Formulas of several steps are evaluated in double, which keeps a float32 result within 1 ulp.
// They take e^-|x|, which cannot overflow.

PLAIT_INLINE double sigmoid(double x) {
  const double e = std::exp(-std::fabs(x));
  return (x < 0 ? e : 1) / (1 + e);
}

PLAIT_INLINE double softplus(double x) { return max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }

/// Returns x e^x, for an x so low that e^x alone may be subnormal.
PLAIT_INLINE double times_exp(double x) {
  const double root = std::exp(x / 2);
  return x * root * root;
}

PLAIT_INLINE double swish(double x) { return x < -700 ? times_exp(x) : x * sigmoid(x); }

PLAIT_INLINE double mish(double x) {
  if (x < -700) return times_exp(x);
  const double e = std::exp(min(x, 40.0));
  const double n = e * (e + 2);  // tanh(ln(1 + e)) = n / (n + 2)
  return x * (n / (n + 2));
}

/// Calls each(f), where f is the operator as a function from T to T. T is float or double.
template <class T, class Each>
PLAIT_INLINE void visit_operator(UnaryOp op, const Each& each) {
#define PLAIT_OPERATOR(name, formula) \
  case UnaryOp::name: return each([](T x) { return static_cast<T>(formula); })
  switch (op) {
    PLAIT_OPERATOR(sqrt, std::sqrt(x));
    PLAIT_OPERATOR(relu, x < 0 ? 0 : x);
    PLAIT_OPERATOR(rcp, 1 / x);
    PLAIT_OPERATOR(sigmoid, sigmoid(x));
    PLAIT_OPERATOR(tanh, std::tanh(x));
    PLAIT_OPERATOR(exp, std::exp(x));
    PLAIT_OPERATOR(log, std::log(x));
    PLAIT_OPERATOR(abs, std::fabs(x));
    PLAIT_OPERATOR(neg, -x);
    PLAIT_OPERATOR(sin, std::sin(x));
    PLAIT_OPERATOR(cos, std::cos(x));
    PLAIT_OPERATOR(tan, std::tan(x));
    PLAIT_OPERATOR(sinh, std::sinh(x));
    PLAIT_OPERATOR(cosh, std::cosh(x));
    PLAIT_OPERATOR(asin, std::asin(x));
    PLAIT_OPERATOR(acos, std::acos(x));
    PLAIT_OPERATOR(atan, std::atan(x));
    PLAIT_OPERATOR(asinh, std::asinh(x));
    PLAIT_OPERATOR(acosh, std::acosh(x));
    PLAIT_OPERATOR(atanh, std::atanh(x));
    PLAIT_OPERATOR(ceil, std::ceil(x));
    PLAIT_OPERATOR(floor, std::floor(x));
    PLAIT_OPERATOR(mish, mish(x));
    PLAIT_OPERATOR(swish, swish(x));
    PLAIT_OPERATOR(softplus, softplus(x));
    PLAIT_OPERATOR(softsign, x / (1 + std::fabs(x)));
    case UnaryOp::identity:
    case UnaryOp::conj: return;
  }
#undef PLAIT_OPERATOR
}

template <class T>
inline constexpr bool is_complex = false;
template <class Part>
inline constexpr bool is_complex<Pair<Part>> = true;

template <class T>
inline constexpr bool is_double = std::is_same_v<T, double> || std::is_same_v<T, Pair<double>>;

/// The precision in which a pair of types is computed.
template <class From, class To>
using Compute = std::conditional_t<is_double<From> || is_double<To>, double, float>;

/// Computes alpha * op(value) for a complex value. A real alpha scales each part alone, so that an
/// infinite part does not make the other NaN.
template <class To, class From, class T>
PLAIT_INLINE To transform_complex(From value, UnaryOp op, T real, T imaginary) {
  using Part = std::remove_reference_t<decltype(To{}.parts[0])>;
  const T x = op == UnaryOp::neg ? -value.parts[0] : value.parts[0];
  const T y = op == UnaryOp::identity ? value.parts[1] : -value.parts[1];
  if (imaginary == 0) return {{static_cast<Part>(real * x), static_cast<Part>(real * y)}};
  return {
      {static_cast<Part>(real * x - imaginary * y), static_cast<Part>(real * y + imaginary * x)}};
}

/// Whether the GPU has kernels of their own for a pair of floating or complex types that
/// expect_supported accepts. These are cuTENSOR's pairs, and the axpby kernels serve the others.
constexpr bool has_typed_kernels(DType from, DType to) {
  return from != DType::uint8 && (from == DType::bfloat16) == (to == DType::bfloat16) &&
         (from >= DType::complex64) == (to >= DType::complex64);
}

/// Calls visit(From{}, To{}) for a pair of types that has_typed_kernels.
template <class Visit>
void visit_pair(DType from, DType to, const Visit& visit) {
  const auto widths = [&]<class Narrow, class Wide>(Narrow, Wide, DType narrow) {
    if (from == narrow) return to == narrow ? visit(Narrow{}, Narrow{}) : visit(Narrow{}, Wide{});
    return to == narrow ? visit(Wide{}, Narrow{}) : visit(Wide{}, Wide{});
  };
  if (from == DType::bfloat16) return visit(BFloat16{}, BFloat16{});
  if (from >= DType::complex64) return widths(Pair<float>{}, Pair<double>{}, DType::complex64);
  if (min(from, to) == DType::float16) return widths(Float16{}, float{}, DType::float16);
  return widths(float{}, double{}, DType::float32);
}

/// An element that is moved without being interpreted.
template <int Bytes>
struct alignas(Bytes) Bits {
  using Word =
      std::conditional_t<Bytes == 1, uint8_t, std::conditional_t<Bytes == 2, uint16_t, uint32_t>>;
  Word words[Bytes / sizeof(Word)];
};

/// Calls visit(Bits<bytes>{}).
template <class Visit>
void visit_bits(int bytes, const Visit& visit) {
  switch (bytes) {
    case 1: return visit(Bits<1>{});
    case 2: return visit(Bits<2>{});
    case 4: return visit(Bits<4>{});
    case 8: return visit(Bits<8>{});
    default: return visit(Bits<16>{});
  }
}

}  // namespace plait::detail::permutation
