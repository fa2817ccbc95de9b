// The convolution and its weight gradient for a layer that keeps float32 weights beside 16-bit
// features. They check their arguments as the public functions do.
#pragma once

#include "conv/problem.hpp"
#include "plait/convolution.hpp"

namespace plait::detail::conv {

/// Whether `convolve` takes these weights, [K, C_in / groups, C_out], although the features have
/// another type. A GPU then rounds them as it packs them.
bool rounds_weights(const Operation& op, const View& weights, DType dtype, int64_t groups);

/// sparse_conv, which also takes the weights that rounds_weights allows.
Array convolve(const Operation& op, const View& features, const View& weights, const ConvPlan& plan,
               const ConvOptions& options);

/// The form of a weight gradient.
struct GradientForm {
  /// Whether it has the type of the sums, and not that of the features.
  bool keeps_sums = false;
  /// If it is not [K, C_in / groups, C_out], its shape, and where it holds those values.
  std::optional<Dims> shape = {};
  OutputStrides strides = {};
};

/// sparse_conv_weight_grad, in any form.
Array weight_gradient(const Operation& op, const View& features, const View& output_grad,
                      const ConvPlan& plan, const ConvGradOptions& options,
                      const GradientForm& form);

}  // namespace plait::detail::conv
