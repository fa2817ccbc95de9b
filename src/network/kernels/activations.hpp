// The functions of one value and their gradients, over spans, and the epilogue that ends in one.
// At kinks and at NaN they follow PyTorch.
#pragma once

#include <cmath>

#include "network/kernels/spans.hpp"

// The rare functions are called, so that their code does not slow the common ones.
#ifdef __CUDACC__
#define PLAIT_OUTLINED __host__ __device__ __noinline__
#else
#define PLAIT_OUTLINED __attribute__((noinline))
#endif

namespace plait::detail::network::PLAIT_BACKEND {

PLAIT_INLINE double exponential(double x) { return ::exp(x); }

/// On the CPU this is written out, so that loops over it are vectorised. It is 2^n e^r, for the
/// integer n nearest to x / ln 2, with seven terms of e^r's series.
PLAIT_INLINE float exponential(float x) {
#ifdef __CUDA_ARCH__
  return ::expf(x);
#else
  constexpr float rounder = 0x1.8p23F;
  x = clamp(x, -104.0F, 89.0F);
  const float shifted = x * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;  // ln 2, in two parts
  const float high = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * high)));
  // Two factors reach the subnormal numbers and infinity too.
  const uint32_t biased = same_bits<uint32_t>(shifted) - same_bits<uint32_t>(rounder) + 254;
  return series * same_bits<float>(biased / 2 << 23) *
         same_bits<float>((biased - biased / 2) << 23);
#endif
}

/// The standard normal distribution function.
PLAIT_INLINE double normal_share(double x) { return 0.5 * ::erfc(x * -0.7071067811865476); }

/// The same within 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
PLAIT_INLINE float normal_share(float x) {
  const float t = 1 / (1 + 0.3275911F * 0.70710678F * (x < 0 ? -x : x));
  const float high = 1.421413741F + t * (-1.453152027F + t * 1.061405429F);
  const float tail =
      0.5F * t * (0.254829592F + t * (-0.284496736F + t * high)) * exponential(-0.5F * x * x);
  return x < 0 ? tail : 1 - tail;
}

template <class S>
PLAIT_INLINE S logistic(S x) {
  return 1 / (1 + exponential(-x));
}

template <class S>
PLAIT_INLINE S value_of(Function function, S x, S a, S b) {
  switch (function) {
    case Function::identity: return x;
    case Function::affine: return a * x + b;
    case Function::relu: return x < 0 ? 0 : x;
    case Function::leaky_relu: return x > 0 ? x : a * x;
    case Function::hardtanh:
    case Function::clamp: return clamp(x, a, b);
    case Function::elu: return x > 0 ? x : a * std::expm1(x);
    case Function::gelu: return x * normal_share(x);
    case Function::gelu_tanh:
      return x * logistic(S(1.5957691216057308) * (x + S(0.044715) * x * x * x));
    case Function::silu: return x * logistic(x);
    case Function::sigmoid: return logistic(x);
    case Function::tanh: return std::tanh(x);
    case Function::softplus: return a * x > b ? x : std::log1p(exponential(a * x)) / a;
    case Function::hardswish: return x * clamp<S>(x + 3, 0, 6) / 6;
    case Function::hardsigmoid: return clamp<S>(x + 3, 0, 6) / 6;
    case Function::mish: return x * std::tanh(std::log1p(exponential(x)));
    case Function::abs: return std::fabs(x);
    case Function::exp: return exponential(x);
    case Function::log: return std::log(x);
    case Function::sqrt: return square_root(x);
    default: return a == 2 ? x * x : std::pow(x, a);
  }
}

/// The gradient at x, given that of the function's value.
template <class S>
PLAIT_INLINE S gradient_of(Function function, S x, S a, S b, S grad) {
  switch (function) {
    case Function::identity: return grad;
    case Function::affine: return a * grad;
    case Function::relu: return x <= 0 ? 0 : grad;
    case Function::leaky_relu: return x > 0 ? grad : a * grad;
    case Function::hardtanh: return x <= a || x >= b ? 0 : grad;
    case Function::clamp: return x >= a && x <= b ? grad : 0;
    case Function::elu: return x > 0 ? grad : grad * a * exponential(x);
    case Function::gelu:
      return grad * (normal_share(x) + x * S(0.3989422804014327) * exponential(S(-0.5) * x * x));
    case Function::gelu_tanh: {
      const S factor = S(1.5957691216057308);
      const S share = logistic(factor * (x + S(0.044715) * x * x * x));
      return grad * share * (1 + x * (1 - share) * factor * (1 + S(0.134145) * x * x));
    }
    case Function::silu: return grad * logistic(x) * (1 + x * (1 - logistic(x)));
    case Function::sigmoid: return grad * logistic(x) * (1 - logistic(x));
    case Function::tanh: return grad * (1 - std::tanh(x) * std::tanh(x));
    case Function::softplus: return a * x > b ? grad : grad * logistic(a * x);
    case Function::hardswish: return x <= -3 ? 0 : (x < 3 ? grad * (x / 3 + S(0.5)) : grad);
    case Function::hardsigmoid: return x > -3 && x < 3 ? grad / 6 : 0;
    case Function::mish: {
      const S gate = std::tanh(std::log1p(exponential(x)));
      return grad * (gate + x * logistic(x) * (1 - gate * gate));
    }
    case Function::abs: return x > 0 ? grad : (x < 0 ? -grad : 0);
    case Function::exp: return grad * exponential(x);
    case Function::log: return grad / x;
    case Function::sqrt: return grad / (2 * square_root(x));
    default: return a == 0 ? 0 : grad * a * (a == 2 ? x : std::pow(x, a - 1));
  }
}

template <class S>
PLAIT_OUTLINED S call_value_of(Function function, S x, S a, S b) {
  return value_of(function, x, a, b);
}

template <class S>
PLAIT_OUTLINED S call_gradient_of(Function function, S x, S a, S b, S grad) {
  return gradient_of(function, x, a, b, grad);
}

// The functions that get a loop of their own. In float64 only the first does.
#define PLAIT_COMMON_FUNCTIONS(CASE) \
  CASE(relu)                         \
  if constexpr (sizeof(S) == 4) {    \
    CASE(affine)                     \
    CASE(leaky_relu)                 \
    CASE(hardtanh)                   \
    CASE(gelu)                       \
    CASE(silu)                       \
    CASE(sigmoid)                    \
  }

template <class S>
PLAIT_INLINE void activate(const Activation& activation, Span<S>& x) {
  const auto a = static_cast<S>(activation.a);
  const auto b = static_cast<S>(activation.b);
  if (activation.function == Function::identity) return;
#define PLAIT_CASE(name)                                       \
  if (activation.function == Function::name) {                 \
    PLAIT_EACH(i) x[i] = value_of(Function::name, x[i], a, b); \
    return;                                                    \
  }
  PLAIT_COMMON_FUNCTIONS(PLAIT_CASE)
#undef PLAIT_CASE
  PLAIT_EACH(i) x[i] = call_value_of(activation.function, x[i], a, b);
}

/// Turns the gradient of an activation's value into that of its argument x.
template <class S>
PLAIT_INLINE void pull_back(const Activation& activation, const Span<S>& x, Span<S>& grad) {
  const auto a = static_cast<S>(activation.a);
  const auto b = static_cast<S>(activation.b);
#define PLAIT_CASE(name)                                                      \
  if (activation.function == Function::name) {                                \
    PLAIT_EACH(i) grad[i] = gradient_of(Function::name, x[i], a, b, grad[i]); \
    return;                                                                   \
  }
  PLAIT_COMMON_FUNCTIONS(PLAIT_CASE)
#undef PLAIT_CASE
  PLAIT_EACH(i) grad[i] = call_gradient_of(activation.function, x[i], a, b, grad[i]);
}

/// Applies an epilogue up to its activation.
template <class S>
PLAIT_INLINE void normalize_and_add(const Epilogue& epilogue, Place place, Span<S>& x) {
  if (epilogue.coefficients.data != nullptr) {
    const Span<S> scale = load_exact<S>(epilogue.coefficients, place.in_row(norm_scale));
    const Span<S> shift = load_exact<S>(epilogue.coefficients, place.in_row(norm_shift));
    PLAIT_EACH(i) x[i] = x[i] * scale[i] + shift[i];
  }
  if (epilogue.residual.data != nullptr) {
    const Span<S> residual = load<S>(epilogue.residual, place);
    PLAIT_EACH(i) x[i] += residual[i];
  }
}

}  // namespace plait::detail::network::PLAIT_BACKEND
