// Tensor permutation in one call: B = alpha * op(A), with the axes reordered.
#pragma once

#include <complex>
#include <optional>

#include "plait/array.hpp"

namespace plait {

/// cuTENSOR's unary operators, with its numbers. Complex data takes identity, conj and neg.
/// Integers and bool take identity.
enum class UnaryOp : std::uint8_t {
  identity = 1,
  sqrt = 2,
  relu = 8,
  conj = 9,
  rcp = 10,
  sigmoid = 11,
  tanh = 12,
  exp = 22,
  log = 23,
  abs = 24,
  neg = 25,
  sin = 26,
  cos = 27,
  tan = 28,
  sinh = 29,
  cosh = 30,
  asin = 31,
  acos = 32,
  atan = 33,
  asinh = 34,
  acosh = 35,
  atanh = 36,
  ceil = 37,
  floor = 38,
  mish = 39,
  swish = 40,
  softplus = 41,
  softsign = 42,
};

struct PermuteOptions {
  /// Applied after the operator. With 0, the input is not read and the result is zero.
  std::complex<double> alpha = 1;
  UnaryOp op = UnaryOp::identity;
  /// The result's type. By default that of `out`, or else of the input.
  std::optional<DType> dtype = std::nullopt;
};

/// Axis i of the result is axis axes[i] of `a`, as in NumPy; negative axes count from the end.
/// It does not wait for the GPU.
Array permute(const Context& context, const View& a, const Dims& axes,
              const PermuteOptions& options = {});

/// The same into `out`, which may be strided and must not overlap `a`.
void permute(const Context& context, const View& a, const Dims& axes, const View& out,
             const PermuteOptions& options = {});

}  // namespace plait
