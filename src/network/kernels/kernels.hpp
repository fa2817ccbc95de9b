// The engine's kernels over rows of features: copies, arithmetic, activations and norms. They take
// any floating types, and compute in float32, or in float64 if a result has that type. None waits.
#pragma once

#include <numeric>
#include <span>

#include "core/operation.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::network {

struct Shape {
  int64_t rows;
  int64_t channels;
};

/// The type in which values of `dtype` are computed.
constexpr DType precision_of(DType dtype) {
  return dtype == DType::float64 ? dtype : DType::float32;
}

/// Rows of floating values, which kernels take by value. It is absent if `data` is null.
struct Matrix {
  void* data = nullptr;
  DType dtype = DType::float32;
  /// The elements from one row to the next. With 0, one row stands for all.
  int64_t stride = 0;
  /// Whether each row is one value, which stands for all channels.
  bool one_channel = false;

  /// Views a packed array as rows that are as long as its last axis.
  static Matrix of(const View& packed) {
    const int64_t width = packed.rank() > 0 ? packed.shape()[packed.rank() - 1] : 1;
    return {const_cast<void*>(packed.data()), packed.dtype(), width};
  }
  /// The same rows, from a later channel on.
  Matrix from_channel(int64_t channel) const {
    if (data == nullptr) return *this;
    return {static_cast<char*>(data) + channel * size_of(dtype), dtype, stride};
  }
};

/// The functions of one value. Some take the numbers a and b.
enum class Function : std::uint8_t {
  identity,
  affine,  ///< a * x + b
  relu,
  leaky_relu,  ///< with the slope a
  hardtanh,    ///< x, limited to [a, b]
  clamp,       ///< the same, but the gradient also passes at a and b
  elu,         ///< with the factor a
  gelu,
  gelu_tanh,
  silu,
  sigmoid,
  tanh,
  softplus,  ///< log(1 + exp(a * x)) / a, or x where a * x exceeds b
  hardswish,
  hardsigmoid,
  mish,
  abs,
  exp,
  log,
  sqrt,
  power,  ///< x to the power of a
};

struct Activation {
  Function function = Function::identity;
  double a = 0;
  double b = 0;
};

/// The rows of a batch norm's coefficients, [4, C], whose type is that of the computation.
enum Coefficient : std::uint8_t { norm_scale, norm_shift, norm_mean, norm_inverse_deviation };
inline constexpr int norm_coefficients = 4;

/// What follows a convolution in one pass: `activation(x * scale + shift + residual)`.
struct Epilogue {
  Matrix coefficients = {};
  Matrix residual = {};
  Activation activation = {};
};

/// Writes the epilogue of x to y, which may be x.
PLAIT_PER_DEVICE(void apply_epilogue(const Operation& op, Shape shape, Matrix x,
                                     const Epilogue& epilogue, Matrix y))

/// The backward pass of an epilogue. Each gradient is written only if it is present.
struct EpilogueGrad {
  Shape shape;
  Matrix x;
  Epilogue epilogue;
  /// Whether the norm's mean and deviation are those of x, and so depend on it.
  bool batch_statistics;
  Matrix y_grad;
  /// The result, if the activation is a ReLU. Its signs then serve in place of the residual.
  Matrix y = {};
  Matrix x_grad = {};
  Matrix residual_grad = {};
  Matrix weight_grad = {};
  Matrix bias_grad = {};
  /// With a norm, the sum of `x_grad` over the rows, which is the gradient of a bias before it.
  Matrix x_grad_sum = {};
};
PLAIT_PER_DEVICE(void differentiate_epilogue(const Operation& op, const EpilogueGrad& problem))

/// A batch norm, whose vectors may each be absent.
struct BatchNorm {
  Matrix weight;
  Matrix bias;
  Matrix running_mean;
  Matrix running_variance;
  /// Counts the batches, if it is not null.
  int64_t* batches;
  double epsilon;
  /// The weight of a new batch in the running statistics, or below 0 for their plain average.
  double momentum;
};

/// A norm, and the room for the coefficients that its running statistics give.
struct Fold {
  int64_t channels;
  BatchNorm norm;
  Matrix coefficients;
};
PLAIT_PER_DEVICE(void running_coefficients(const Operation& op, std::span<const Fold> folds))

/// The middle one of three values.
template <class S>
PLAIT_INLINE S median(S a, S b, S c) {
  return max(min(a, b), min(max(a, b), c));
}

/// Writes the epilogue's coefficients, as the rows of x give them, and updates the running
/// statistics. It then applies the epilogue.
PLAIT_PER_DEVICE(void normalize_by_batch(const Operation& op, Shape shape, Matrix x,
                                         const BatchNorm& norm, const Epilogue& epilogue, Matrix y))

/// A layer norm. `moments` is [N, 2], and holds each row's mean and inverse deviation.
struct LayerNorm {
  Shape shape;
  Matrix x;
  Matrix weight;
  Matrix moments;
};
PLAIT_PER_DEVICE(void normalize_rows(const Operation& op, const LayerNorm& norm, Matrix bias,
                                     double epsilon, Matrix y))

/// The gradients of a norm. Each is written only if it is present.
struct NormGrads {
  Matrix x;
  Matrix weight;
  Matrix bias;
};
PLAIT_PER_DEVICE(void differentiate_rows(const Operation& op, const LayerNorm& norm, Matrix y_grad,
                                         const NormGrads& grads))

/// An instance norm. `moments` is [clouds, 2 C], and holds the means and then the inverse
/// deviations.
struct InstanceNorm {
  Shape shape;
  Matrix x;
  Matrix weight;
  Matrix moments;
  /// There is at least one. They divide places, and `order` gives the row at each, if they differ.
  Batches clouds;
  Integers order = {nullptr, false};
};
PLAIT_PER_DEVICE(void normalize_clouds(const Operation& op, const InstanceNorm& norm, Matrix bias,
                                       double epsilon, Matrix y))
PLAIT_PER_DEVICE(void differentiate_clouds(const Operation& op, const InstanceNorm& norm,
                                           Matrix y_grad, const NormGrads& grads))

/// Copies and converts rows. With an index, row i is read from, or written to, row `index[i]`.
/// Without `from`, zeros are written.
struct RowCopy {
  Shape shape;
  Matrix from;
  Matrix to;
  Integers from_index = {nullptr, false};
  Integers to_index = {nullptr, false};

  /// The copy of `count` packed values, at least one, in rows that are long enough for whole spans.
  static RowCopy flat(int64_t count, const void* from, DType from_type, const View& to) {
    const int64_t width = count % 16 == 0 ? std::gcd(count, int64_t{1024}) : count;
    return {{count / width, width},
            {const_cast<void*>(from), from_type, width},
            {to.mutable_data(), to.dtype(), width}};
  }
};
PLAIT_PER_DEVICE(void copy_rows(const Operation& op, const RowCopy& copy))

/// Converts a short vector, between floating types or between int32 and int64.
struct VectorCast {
  int64_t count;
  Matrix from;
  Matrix to;
};
PLAIT_PER_DEVICE(void cast_vectors(const Operation& op, std::span<const VectorCast> casts))

enum class Arithmetic : std::uint8_t { add, subtract, multiply, divide };

/// Writes `a (arithmetic) b` to y, which may be either of them.
PLAIT_PER_DEVICE(void combine(const Operation& op, Shape shape, Arithmetic arithmetic, Matrix a,
                              Matrix b, Matrix y))

/// Sets each value to 0 with the given probability, and scales the others to keep the mean. The
/// choice depends only on the seed and the value's place, so the same call gives the gradient.
PLAIT_PER_DEVICE(void drop_out(const Operation& op, Shape shape, Matrix x, double probability,
                               uint64_t seed, Matrix y))

/// Writes the sum of each channel to the one row of y.
PLAIT_PER_DEVICE(void sum_rows(const Operation& op, Shape shape, Matrix x, Matrix y))
/// Writes the sum, or the maximum, of each row to the one channel of y.
PLAIT_PER_DEVICE(void reduce_channels(const Operation& op, Shape shape, Matrix x, bool maximum,
                                      Matrix y))

}  // namespace plait::detail::network
