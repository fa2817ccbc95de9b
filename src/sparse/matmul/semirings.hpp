// The semirings of products. Each has zero(), add(x, y), and step(sum, a, b) = sum + a * b.
#pragma once

#include <limits>
#include <type_traits>

#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops {

template <class Part>
struct ComplexOf {
  Part real;
  Part imaginary;
};

template <class T>
inline constexpr bool is_complex_number = false;
template <class Part>
inline constexpr bool is_complex_number<ComplexOf<Part>> = true;

template <class T>
PLAIT_INLINE bool equals_zero(T value) {
  if constexpr (is_complex_number<T>) {
    return value.real == 0 && value.imaginary == 0;
  } else {
    return value == 0;
  }
}

/// The ordinary sum and product. Integers wrap, as NumPy's do.
template <class T>
struct PlusTimes {
  using Value = T;

  PLAIT_INLINE static T zero() { return T{}; }

  PLAIT_INLINE static T add(T x, T y) {
    if constexpr (is_complex_number<T>) {
      return {x.real + y.real, x.imaginary + y.imaginary};
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_cast<std::make_unsigned_t<T>>(x) + y);
    } else {
      return x + y;
    }
  }

  PLAIT_INLINE static T times(T x, T y) {
    if constexpr (is_complex_number<T>) {
      return {x.real * y.real - x.imaginary * y.imaginary,
              x.real * y.imaginary + x.imaginary * y.real};
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_cast<std::make_unsigned_t<T>>(x) * y);
    } else {
      return x * y;
    }
  }

  /// Returns sum + a * b. Only a GPU fuses the two, since a baseline CPU cannot and all CPUs must
  /// agree.
  PLAIT_INLINE static T step(T sum, T a, T b) {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_floating_point_v<T>) return fma(a, b, sum);
#endif
    return add(sum, times(a, b));
  }

  static T value_of(Factor factor) {
    if constexpr (is_complex_number<T>) {
      using Part = decltype(T::real);
      return {static_cast<Part>(factor.real), static_cast<Part>(factor.imaginary)};
    } else {
      return static_cast<T>(factor.real);
    }
  }

  PLAIT_INLINE static T scaled(T factor, T value) {
    if constexpr (is_complex_number<T>) {
      if (factor.real == 1 && factor.imaginary == 0) return value;
    }
    return times(factor, value);
  }
};

/// The semirings min_plus, max_plus and or_and, whose sums pick one of their terms. A NaN is always
/// picked. The ends of an integer type stand for the infinities, so integer sums saturate.
template <class T>
struct MinMaxSemiring {
  using Value = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T top = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T bottom = Limits::has_infinity ? -Limits::infinity() : Limits::min();

  Semiring kind;

  PLAIT_INLINE T zero() const {
    if (kind == Semiring::or_and) return 0;
    return kind == Semiring::min_plus ? top : bottom;
  }

  PLAIT_INLINE T add(T x, T y) const {
    const bool better = kind == Semiring::min_plus ? y < x : y > x;
    return better || y != y ? y : x;  // NOLINT(misc-redundant-expression): a NaN
  }

  PLAIT_INLINE T step(T sum, T a, T b) const {
    return add(sum, kind == Semiring::or_and ? static_cast<T>(a != 0 && b != 0) : plus(a, b));
  }

  static T value_of(Factor) { return 1; }

  PLAIT_INLINE T scaled(T, T value) const {
    return kind == Semiring::or_and ? static_cast<T>(value != 0) : value;
  }

 private:
  PLAIT_INLINE T plus(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      if (a == zero() || b == zero()) return zero();
      const T sum = PlusTimes<T>::add(a, b);
      return ((a ^ sum) & (b ^ sum)) < 0 ? PlusTimes<T>::add(top, a < 0) : sum;
    } else {
      return a + b;
    }
  }
};

/// A Product whose arrays and factors have the C++ type of the semiring.
template <class SemiringOps>
struct TypedProduct : Product {
  using T = typename SemiringOps::Value;
  SemiringOps ops{};
  /// What follows from alpha and beta, worked out on the host since a GPU is slow with doubles.
  bool reads_c = !beta.is(0);
  T alpha_value = SemiringOps::value_of(alpha);
  T beta_value = SemiringOps::value_of(beta);

  PLAIT_INLINE const T* a_data() const { return static_cast<const T*>(values); }
  PLAIT_INLINE const T* b_data() const { return static_cast<const T*>(b); }
  PLAIT_INLINE T* c_data() const { return static_cast<T*>(c); }

  PLAIT_INLINE bool is_absent(T value) const { return padded && equals_zero(value); }
  PLAIT_INLINE T fresh(T sum) const { return ops.scaled(alpha_value, sum); }
  PLAIT_INLINE T updated(T sum, T old) const {
    return ops.add(fresh(sum), ops.scaled(beta_value, old));
  }
  PLAIT_INLINE void finish(int64_t place, T sum) const {
    c_data()[place] = reads_c ? updated(sum, c_data()[place]) : fresh(sum);
  }
};

/// Whether a semiring gets the kernels with wide loads. The others share the same designs, with
/// fewer variants, which keeps the build short.
template <class SemiringOps>
inline constexpr bool is_common_semiring =
    std::is_same_v<SemiringOps, PlusTimes<float>> || std::is_same_v<SemiringOps, PlusTimes<double>>;

/// Calls visit(T{}) with the C++ type that kernels use for `dtype`, which is not a 16-bit type.
template <class Visit>
void visit_number(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    case DType::complex64: return visit(ComplexOf<float>{});
    default: return visit(ComplexOf<double>{});
  }
}

/// Calls visit(TypedProduct<SemiringOps>) with the product's semiring and type.
template <class Visit>
void visit_semiring(const Product& product, const Visit& visit) {
  visit_number(product.dtype, [&]<class T>(T) {
    if constexpr (!is_complex_number<T>) {
      if (product.semiring != Semiring::plus_times) {
        return visit(TypedProduct<MinMaxSemiring<T>>{product, {product.semiring}});
      }
    }
    visit(TypedProduct<PlusTimes<T>>{product, {}});
  });
}

}  // namespace plait::detail::sparse_ops
