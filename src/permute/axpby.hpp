// The last step of a permutation, alpha * x + beta * y, for every device and pair of types.
#pragma once

#include "permute/operators.hpp"

namespace plait::detail::permutation {

/// A value as a float or a double.
template <class T, class From>
PLAIT_INLINE T widened(From value) {
#ifdef __CUDA_ARCH__
  return static_cast<T>(upcast(value));
#else
  return static_cast<T>(value);
#endif
}

/// A float or a double, rounded to the nearest To.
template <class To, class From>
PLAIT_INLINE To rounded(From value) {
#ifdef __CUDA_ARCH__
  return downcast<To>(value);
#else
  return static_cast<To>(value);
#endif
}

/// The factors of a transform, and the arithmetic with them. x is op(a) in the precision T, and y
/// is the output's old value.
///
/// A sum is formed in a wider type than To, and rounded once. In double, the products of floats
/// are exact. Products of doubles have no wider type, and are fused with their additions. A real
/// factor scales each part of a complex value alone, so that an infinite part does not make the
/// other NaN.
template <class To, class T>
class Axpby {
 public:
  PLAIT_INLINE explicit Axpby(const Transform& transform)
      : alpha_{static_cast<T>(transform.real), static_cast<T>(transform.imaginary)},
        beta_{static_cast<T>(transform.beta_real), static_cast<T>(transform.beta_imaginary)} {}

  /// Returns alpha * x.
  PLAIT_INLINE To operator()(T x) const {
    if constexpr (is_complex<To>) {
      return pair_of(alpha_[0] * x, alpha_[1] == 0 ? 0 : alpha_[1] * x);
    } else {
      return rounded<To>(alpha_[0] * x);
    }
  }

  /// Returns alpha * x + beta * y.
  PLAIT_INLINE To operator()(T x, To y) const {
    if constexpr (is_complex<To>) {
      const Pair<Sum> sum = add_real(x, y);
      return pair_of(sum.parts[0], sum.parts[1]);
    } else {
      return rounded<To>(add(alpha_[0], x, beta_[0] * widened<Sum>(y)));
    }
  }

  /// Returns that sum before it is rounded to a To of 16 bits, for vectors of floats.
  template <class Floats>
  PLAIT_INLINE Floats unrounded(Floats x, Floats y) const {
    return alpha_[0] * x + beta_[0] * y;
  }

  /// Returns alpha * x + beta * y for a complex x.
  PLAIT_INLINE To operator()(Pair<T> x, To y) const {
    const Pair<Sum> sum = add_real(x.parts[0], y);
    return pair_of(alpha_[1] == 0 ? sum.parts[0] : add(-alpha_[1], x.parts[1], sum.parts[0]),
                   add(alpha_[0], x.parts[1], sum.parts[1]));
  }

 private:
  using Sum = std::conditional_t<sizeof(To) == 2, float, double>;

  PLAIT_INLINE static Sum add(Sum factor, Sum value, Sum sum) {
    if constexpr (is_double<T>) {
      return fused(factor, value, sum);
    } else {
      return factor * value + sum;
    }
  }

  template <class Part>
  PLAIT_INLINE static To pair_of(Part real, Part imaginary) {
    using Stored = std::conditional_t<is_double<To>, double, float>;
    return {{static_cast<Stored>(real), static_cast<Stored>(imaginary)}};
  }

  PLAIT_INLINE Pair<Sum> add_real(T x, To y) const {
    Sum real = Sum{beta_[0]} * y.parts[0];
    Sum imaginary = Sum{beta_[0]} * y.parts[1];
    if (beta_[1] != 0) {
      real = add(-beta_[1], y.parts[1], real);
      imaginary = add(beta_[1], y.parts[0], imaginary);
    }
    return {{add(alpha_[0], x, real), alpha_[1] == 0 ? imaginary : add(alpha_[1], x, imaginary)}};
  }

  T alpha_[2];
  T beta_[2];
};

/// Whether a transform computes in double.
PLAIT_INLINE bool computes_in_double(const Transform& transform) {
  const auto is_wide = [](DType dtype) {
    return dtype == DType::float64 || dtype == DType::complex128;
  };
  return is_wide(transform.from) || is_wide(transform.to);
}

/// Calls visit(To{}, T{}) with a transform's output type and the precision in which it computes.
template <class Visit>
void visit_output(const Transform& transform, const Visit& visit) {
  const bool wide = computes_in_double(transform);
  switch (transform.to) {
    case DType::float16: return visit(Float16{}, float{});
    case DType::bfloat16: return visit(BFloat16{}, float{});
    case DType::float32: return wide ? visit(float{}, double{}) : visit(float{}, float{});
    case DType::float64: return visit(double{}, double{});
    case DType::complex64:
      return wide ? visit(Pair<float>{}, double{}) : visit(Pair<float>{}, float{});
    default: return visit(Pair<double>{}, double{});
  }
}

/// Calls visit(From{}) with a real input's type, or that of a complex input's parts, if it can be
/// computed in the precision T.
template <class T, class Visit>
PLAIT_INLINE void visit_input(DType from, const Visit& visit) {
  switch (from) {
    case DType::uint8: return visit(uint8_t{});
    case DType::float16: return visit(Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::float32:
    case DType::complex64: return visit(float{});
    default: return visit(T{});
  }
}

/// Applies identity, conj or neg to a complex value.
template <class T>
PLAIT_INLINE Pair<T> apply_to_complex(UnaryOp op, T real, T imaginary) {
  return {{op == UnaryOp::neg ? -real : real, op == UnaryOp::identity ? imaginary : -imaginary}};
}

}  // namespace plait::detail::permutation
