// A convolution by itself, for layers that are not compiled. It takes a layer's parameters as they
// are, in their own type and layout, and reads them anew in each call.
#pragma once

#include <optional>

#include "core/operation.hpp"
#include "plait/convolution.hpp"

namespace plait::detail::network {

struct ConvLayer {
  /// [K, C_in / groups, C_out], of any floating type.
  View weights;
  /// Whether the weights are [C_out, ..., C_in / groups] instead, as spconv's are.
  bool out_first;
  int64_t groups;
  bool tf32;
};

/// Convolves `features` in their own type, to which the weights and the bias are rounded.
Array convolve_layer(const Operation& op, const View& features, const ConvLayer& layer,
                     const std::optional<View>& bias, const ConvPlan& plan);

/// Which gradients to compute.
struct ConvWanted {
  bool features;
  /// The forward pass's features, if the weights' gradient is wanted.
  std::optional<View> weights_from;
  bool bias;
};

struct ConvGradients {
  std::optional<Array> features;
  /// It has the type and the shape of the weights.
  std::optional<Array> weights;
  /// It is float32, or float64 for such features.
  std::optional<Array> bias;
};

/// `reverse`, unless it is null, has each hit of `plan` with its source and target swapped, which
/// spares inverting the map. If it is `plan` itself, that holds for the taps in the opposite order.
ConvGradients convolve_layer_grad(const Operation& op, const View& output_grad,
                                  const ConvLayer& layer, const ConvPlan& plan,
                                  const ConvPlan* reverse, const ConvWanted& wanted);

}  // namespace plait::detail::network
