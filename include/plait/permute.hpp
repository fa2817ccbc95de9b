// Tensor permutation in one call: B = alpha * op(A) + beta * B, with the axes reordered.
#pragma once

#include <complex>
#include <optional>

#include "plait/array.hpp"

namespace plait {

/// An operator that is applied to each element. The names and numbers are cuTENSOR's. Complex data
/// takes identity, conj and neg. Integers and bool take only identity, except for uint8 that is
/// converted.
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

/// What `permute` does to each element as it moves it.
struct PermuteOptions {
  /// The factor, which is applied after the operator. With 0, the input is not read.
  std::complex<double> alpha = 1;
  /// The operator that is applied to each element.
  UnaryOp op = UnaryOp::identity;
  /// The result's type. By default that of `out`, or else of the input.
  std::optional<DType> dtype = std::nullopt;
  /// The factor of the old values of `out`, to which the result is added. With 0, they are not
  /// read. Any other value needs an `out`.
  std::complex<double> beta = 0;
};

/// Reorders the axes of an array into a new one. It does not wait for the GPU.
/// @param context The device, stream and allocator to use.
/// @param a The input, with any strides.
/// @param axes Axis i of the result is axis `axes[i]` of `a`, as in NumPy. Negative axes count from
///   the end.
/// @param options The operator, the factor and the result's type.
/// @return A packed row-major array that holds `alpha * op(a)`.
Array permute(const Context& context, const View& a, const Dims& axes,
              const PermuteOptions& options = {});

/// Reorders the axes of an array into an existing one. It does not wait for the GPU.
/// @param context The device, stream and allocator to use.
/// @param a The input, with any strides.
/// @param axes Axis i of `out` is axis `axes[i]` of `a`. Negative axes count from the end.
/// @param out The result, which may be strided and must not overlap `a`.
/// @param options The operator and the factors. A `dtype`, if given, must be that of `out`.
void permute(const Context& context, const View& a, const Dims& axes, const View& out,
             const PermuteOptions& options = {});

}  // namespace plait
