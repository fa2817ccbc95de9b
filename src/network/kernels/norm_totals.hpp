// What a batch norm makes of each channel's two sums, in the forward and the backward pass.
#pragma once

#include "network/kernels/spans.hpp"

namespace plait::detail::network::PLAIT_BACKEND {

PLAIT_INLINE void write_coefficients(const BatchNorm& norm, const Matrix& to, int64_t channel,
                                     double mean, double variance) {
  const double inverse = 1 / square_root(variance + norm.epsilon);
  const double weight = norm.weight.data != nullptr ? read<double>(norm.weight, channel) : 1;
  const double bias = norm.bias.data != nullptr ? read<double>(norm.bias, channel) : 0;
  write(to, norm_scale * to.stride + channel, weight * inverse);
  write(to, norm_shift * to.stride + channel, bias - mean * weight * inverse);
  write(to, norm_mean * to.stride + channel, mean);
  write(to, norm_inverse_deviation * to.stride + channel, inverse);
}

/// Takes the sums of `x - pivot` and of its square. It writes the coefficients, and updates the
/// running statistics.
struct MomentTotals {
  Shape shape;
  Matrix x;
  BatchNorm norm;
  Matrix coefficients;

  /// A plain average reads the count of batches in every thread, so that must have risen already.
  PLAIT_INLINE bool reads_count() const { return norm.batches != nullptr && norm.momentum < 0; }

  /// The value that the sums are taken from, so that they do not cancel when the mean is large. The
  /// CPU's sums are float64. A GPU's are not, and would cancel if the pivot were an outlier, so
  /// there it is the median of the first, middle and last rows.
  PLAIT_INLINE double pivot(int64_t channel) const {
#ifdef __CUDACC__
    return median(read<double>(x, channel), read<double>(x, shape.rows / 2 * x.stride + channel),
                  read<double>(x, (shape.rows - 1) * x.stride + channel));
#else
    return read<double>(x, channel);
#endif
  }

  PLAIT_INLINE void operator()(int64_t c, double plain, double squares) const {
    if (c == 0 && norm.batches != nullptr && !reads_count()) ++*norm.batches;
    if (shape.rows == 0) return write_coefficients(norm, coefficients, c, 0, 1);
    const auto rows = static_cast<double>(shape.rows);
    const double offset = plain / rows;
    const double mean = pivot(c) + offset;
    const double variance = max(squares / rows - offset * offset, 0.0);
    write_coefficients(norm, coefficients, c, mean, variance);
    if (norm.running_mean.data == nullptr) return;
    const double share = reads_count() ? 1 / static_cast<double>(*norm.batches) : norm.momentum;
    const auto move_towards = [&](const Matrix& running, double value) {
      write(running, c, (1 - share) * read<double>(running, c) + share * value);
    };
    move_towards(norm.running_mean, mean);
    move_towards(norm.running_variance, variance * rows / (rows - 1));
  }
};

/// With g for the gradient of the activation's argument, it takes the sums of g and of
/// `g * (x - mean)`, and writes the gradients of the norm's weight and bias.
struct GradientTotals {
  EpilogueGrad problem;
  /// Receives the means of the two sums, the second over the variance, [2, C].
  Matrix means;

  PLAIT_INLINE void operator()(int64_t c, double bias_grad, double weighted) const {
    const Matrix& coefficients = problem.epilogue.coefficients;
    const int64_t channels = problem.shape.channels;
    const auto inverse = read<double>(coefficients, norm_inverse_deviation * channels + c);
    const double weight_grad = weighted * inverse;
    if (problem.bias_grad.data != nullptr) write(problem.bias_grad, c, bias_grad);
    if (problem.weight_grad.data != nullptr) write(problem.weight_grad, c, weight_grad);
    if (problem.x_grad_sum.data != nullptr) {
      // The batch's mean takes any shift away.
      const auto scale = read<double>(coefficients, norm_scale * channels + c);
      write(problem.x_grad_sum, c, problem.batch_statistics ? 0 : bias_grad * scale);
    }
    const double share = 1 / static_cast<double>(max<int64_t>(problem.shape.rows, 1));
    write(means, c, bias_grad * share);
    write(means, channels + c, weight_grad * inverse * share);
  }
};

}  // namespace plait::detail::network::PLAIT_BACKEND
