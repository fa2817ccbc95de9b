// Brings a layer's parameters to the form that sparse_conv takes, and their gradients back.
#include "network/conv_layer.hpp"

#include <numeric>

#include "conv/mixed_precision.hpp"
#include "network/kernels/kernels.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {
namespace {

/// Fills a packed array with the values of one that has its shape and another floating type.
Array filled(const Operation& op, Array to, const View& from) {
  if (to.size() == 0) return to;
  const Packed packed(op, from);
  PLAIT_ON_DEVICE(copy_rows, op, RowCopy::flat(to.size(), packed.data(), from.dtype(), to));
  return to;
}

/// A parameter in the type of the features. It is a copy only if it had another floating type.
class Rounded {
 public:
  Rounded(const Operation& op, const char* argument, const View& given, DType dtype)
      : view_(given) {
    op.expect_on_device(argument, given);
    if (given.dtype() == dtype || !is_floating(given.dtype()) || !is_floating(dtype)) return;
    copy_ = filled(op, op.scratch(dtype, given.shape()), given);
    view_ = copy_;
  }

  const View& view() const { return view_; }

 private:
  View view_;
  Array copy_;
};

/// The type in which to give `conv::convolve` a layer's weights, for features of `dtype`.
DType type_for_convolve(const Operation& op, const ConvLayer& layer, DType dtype) {
  return conv::rounds_weights(op, layer.weights, dtype, layer.groups) ? layer.weights.dtype()
                                                                      : dtype;
}

/// A layer's weights as [K, C_in / groups, C_out].
class TapMatrices {
 public:
  TapMatrices(const Operation& op, const ConvLayer& layer, DType dtype)
      : rounded_(op, "weights", layer.weights, dtype), view_(rounded_.view()) {
    if (!layer.out_first) return;
    const Dims& shape = layer.weights.shape();
    if (shape.size() < 3) op.fail("weights must have at least 3 axes, got shape ", shape);
    packed_ = Packed(op, view_);
    const int64_t in = shape[shape.size() - 1];
    const int64_t taps =
        std::accumulate(shape.begin() + 1, shape.end() - 1, int64_t{1}, std::multiplies{});
    view_ = {packed_.data(), view_.dtype(), {taps, in, shape[0]}, {in, 1, taps * in}, op.device()};
  }

  const View& view() const { return view_; }

 private:
  Rounded rounded_;
  Packed packed_;
  View view_;
};

/// The transpose of each tap's matrix. `mirrored` also puts the taps in the opposite order.
View reversed(const View& matrices, bool mirrored) {
  const Dims& shape = matrices.shape();
  const Dims& strides = matrices.strides();
  const int64_t first = mirrored ? (shape[0] - 1) * strides[0] * size_of(matrices.dtype()) : 0;
  return {static_cast<const std::byte*>(matrices.data()) + first,
          matrices.dtype(),
          {shape[0], shape[2], shape[1]},
          {mirrored ? -strides[0] : strides[0], strides[2], strides[1]},
          matrices.device()};
}

/// The gradient of a layer's weights, in their type and their layout.
Array weight_gradient(const Operation& op, const View& features, const View& output_grad,
                      const ConvLayer& layer, const ConvPlan& plan) {
  const View& weights = layer.weights;
  if (!is_floating(weights.dtype()) || weights.rank() < 3) {
    op.fail("weights must be those of the forward pass");
  }
  conv::GradientForm form{.keeps_sums = weights.dtype() != features.dtype()};
  if (layer.out_first) {
    const int64_t in = weights.shape()[weights.rank() - 1];
    form.shape = weights.shape();
    form.strides = {in, 1, plan.kernel_volume() * in};
    if (weights.shape()[0] != output_grad.shape()[1])
      op.fail("weights must be those of the forward pass");
  }
  Array gradient =
      conv::weight_gradient(op, features, output_grad, plan, {layer.groups, layer.tf32}, form);
  if (gradient.dtype() == weights.dtype()) return gradient;
  return filled(op, op.result(weights.dtype(), gradient.shape()), gradient);
}

}  // namespace

Array convolve_layer(const Operation& op, const View& features, const ConvLayer& layer,
                     const std::optional<View>& bias, const ConvPlan& plan) {
  const TapMatrices weights(op, layer, type_for_convolve(op, layer, features.dtype()));
  std::optional<Rounded> added;
  ConvOptions options{.groups = layer.groups, .tf32 = layer.tf32};
  if (bias) options.bias = added.emplace(op, "bias", *bias, features.dtype()).view();
  return conv::convolve({op.context(), "sparse_conv"}, features, weights.view(), plan, options);
}

ConvGradients convolve_layer_grad(const Operation& op, const View& output_grad,
                                  const ConvLayer& layer, const ConvPlan& plan,
                                  const ConvPlan* reverse, const ConvWanted& wanted) {
  op.expect_on_device("output_grad", output_grad);
  op.expect_rank("output_grad", output_grad, 2, "[rows, channels]");
  const DType dtype = output_grad.dtype();
  if (!is_floating(dtype)) op.fail<TypeError>("output_grad must be floating, got ", dtype);
  const Shape shape{output_grad.shape()[0], output_grad.shape()[1]};
  const Packed packed(op, output_grad);
  const View gradient(packed.data(), dtype, output_grad.shape(), {shape.channels, 1}, op.device());
  const ConvGradOptions options{layer.groups, layer.tf32};

  ConvGradients grads;
  if (wanted.features) {
    const bool is_reversed = reverse != nullptr && layer.groups == 1 && layer.weights.size() > 0 &&
                             (layer.out_first || layer.weights.rank() == 3);
    const TapMatrices weights(op, layer, is_reversed ? type_for_convolve(op, layer, dtype) : dtype);
    grads.features =
        is_reversed ? conv::convolve(op, gradient, reversed(weights.view(), reverse == &plan),
                                     *reverse, {.tf32 = layer.tf32})
                    : sparse_conv_input_grad(op.context(), gradient, weights.view(), plan, options);
  }
  if (const auto& features = wanted.weights_from) {
    grads.weights = weight_gradient(op, *features, gradient, layer, plan);
  }
  if (wanted.bias) {
    grads.bias = op.result(precision_of(dtype), {shape.channels});
    PLAIT_ON_DEVICE(sum_rows, op, shape, Matrix::of(gradient), Matrix::of(*grads.bias));
  }
  return grads;
}

}  // namespace plait::detail::network
