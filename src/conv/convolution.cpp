// The entry points of sparse convolution: they check the arguments, and pose an implicit GEMM or a
// weight gradient (see conv/problem.hpp).
#include "conv/mixed_precision.hpp"
#include "conv/tables.hpp"
#include "primitives/copy.hpp"

namespace plait {
namespace detail::conv {
namespace {

constexpr int64_t max_channels = 1 << 20;

/// Checks that features, or a gradient, have a row for each of the plan's sources or targets.
/// `kind` says which, for the message.
void expect_rows(const Operation& op, const char* argument, const View& view, int64_t rows,
                 const char* kind) {
  if (!is_floating(view.dtype())) {
    op.fail<TypeError>(argument, " must be float16, bfloat16, float32 or float64, got ",
                       view.dtype());
  }
  op.expect_rank(argument, view, 2, "[rows, channels]");
  op.expect_on_device(argument, view);
  if (view.shape()[0] != rows) {
    op.fail(argument, " must have a row for each of the plan's ", rows, ' ', kind, ", got shape ",
            view.shape());
  }
}

void expect_type_of(const Operation& op, const char* argument, const View& view, const char* other,
                    DType dtype) {
  if (view.dtype() != dtype) {
    op.fail<TypeError>(argument, " must have the type of ", other, ", ", dtype, ", got ",
                       view.dtype());
  }
  op.expect_on_device(argument, view);
}

void expect_weights(const Operation& op, const View& weights, int taps) {
  op.expect_rank("weights", weights, 3, "[K, C_in / groups, C_out]");
  if (weights.shape()[0] != taps) {
    op.fail("weights must have a matrix for each of the plan's ", taps, " offsets, got shape ",
            weights.shape());
  }
}

/// Returns the channels in one group, after checking that `groups` divides them.
int per_group(const Operation& op, int64_t channels, int64_t groups, const char* side) {
  if (groups < 1 || groups > max_channels) {
    op.fail("groups must be from 1 to ", max_channels, ", got ", groups);
  }
  if (channels > max_channels) {
    op.fail("there can be at most ", max_channels, ' ', side, " channels, got ", channels);
  }
  if (channels % groups != 0) {
    op.fail("groups must divide the ", channels, ' ', side, " channels, got ", groups);
  }
  return static_cast<int>(channels / groups);
}

}  // namespace

Channels channels_of(const Operation& op, int64_t in, int64_t out, int64_t groups) {
  return {static_cast<int>(groups), per_group(op, in, groups, "input"),
          per_group(op, out, groups, "output")};
}

Weights weights_of(const View& weights, const Channels& channels) {
  const Dims& strides = weights.strides();
  return {weights.data(), strides[0], channels.out * strides[2], strides[1], strides[2]};
}

Weights transposed_weights_of(const View& weights, const Channels& channels, bool mirrored) {
  Weights transposed = weights_of(weights, channels);
  std::swap(transposed.in_stride, transposed.out_stride);
  if (mirrored && weights.size() > 0) {
    transposed.data = static_cast<const std::byte*>(weights.data()) +
                      (weights.shape()[0] - 1) * transposed.tap_stride * size_of(weights.dtype());
    transposed.tap_stride = -transposed.tap_stride;
  }
  return transposed;
}

bool rounds_weights(const Operation& op, const View& weights, DType dtype, int64_t groups) {
  return op.device().is_cuda() && weights.dtype() == DType::float32 && size_of(dtype) == 2 &&
         groups == 1 && weights.size() > 0;
}

Array convolve(const Operation& op, const View& features, const View& weights, const ConvPlan& plan,
               const ConvOptions& options) {
  const ConvTables& tables = ConvTables::of(op, plan);
  const TilesView& tiles = tables.forward();
  const DType dtype = features.dtype();
  expect_rows(op, "features", features, tables.sources(), "sources");
  const bool rounds = rounds_weights(op, weights, dtype, options.groups);
  expect_type_of(op, "weights", weights, "features", rounds ? weights.dtype() : dtype);
  expect_weights(op, weights, tiles.taps);
  const Channels channels =
      channels_of(op, features.shape()[1], weights.shape()[2], options.groups);
  if (weights.shape()[1] != channels.in) {
    op.fail("weights must have shape [K, ", channels.in, ", C_out] for ", channels.all_in(),
            " input channels and groups=", channels.groups, ", got ", weights.shape());
  }
  Packed bias;
  if (options.bias) {
    expect_type_of(op, "bias", *options.bias, "features", dtype);
    if (options.bias->shape() != Dims{channels.all_out()}) {
      op.fail("bias must have shape [", channels.all_out(), "], got ", options.bias->shape());
    }
    bias = Packed(op, *options.bias);
  }

  Array output = op.result(dtype, {tiles.rows, channels.all_out()});
  if (output.size() == 0) return output;
  const Packed input(op, features);
  const ImplicitGemm product{.tiles = tiles,
                             .next = nullptr,
                             .dtype = dtype,
                             .tf32 = options.tf32,
                             .channels = channels,
                             .input = input.data(),
                             .input_rows = tables.sources(),
                             .weights = weights_of(weights, channels),
                             .bias = bias.data(),
                             .output = output.mutable_data(),
                             .rounds_weights = rounds};
  PLAIT_ON_DEVICE(multiply, op, product);
  return output;
}

Array weight_gradient(const Operation& op, const View& features, const View& output_grad,
                      const ConvPlan& plan, const ConvGradOptions& options,
                      const GradientForm& form) {
  const ConvTables& tables = ConvTables::of(op, plan);
  const TilesView& forward = tables.forward();
  expect_rows(op, "features", features, tables.sources(), "sources");
  expect_type_of(op, "output_grad", output_grad, "features", features.dtype());
  expect_rows(op, "output_grad", output_grad, forward.rows, "targets");
  const Channels channels =
      channels_of(op, features.shape()[1], output_grad.shape()[1], options.groups);

  const Dims shape{forward.taps, channels.in, channels.all_out()};
  Array output = op.result(form.keeps_sums ? sum_type(features.dtype()) : features.dtype(),
                           form.shape.value_or(shape));
  if (output.size() != shape[0] * shape[1] * shape[2]) {
    op.fail("weights of shape ", output.shape(), " are not those of a gradient of shape ", shape);
  }
  if (output.size() == 0) return output;
  const HitsView& hits = tables.hits(op);
  const Packed left(op, features);
  const Packed right(op, output_grad);
  const Wgrad product{.hits = hits,
                      .dtype = features.dtype(),
                      .channels = channels,
                      .features = left.data(),
                      .sources = tables.sources(),
                      .gradient = right.data(),
                      .targets = forward.rows,
                      .output = output.mutable_data(),
                      .keeps_sums = form.keeps_sums,
                      .strides = form.shape ? std::optional(form.strides) : std::nullopt};
  PLAIT_ON_DEVICE(multiply, op, product);
  return output;
}

}  // namespace detail::conv

Array sparse_conv(const Context& context, const View& features, const View& weights,
                  const ConvPlan& plan, const ConvOptions& options) {
  const detail::Operation op(context, "sparse_conv");
  if (detail::is_floating(features.dtype())) {
    detail::conv::expect_type_of(op, "weights", weights, "features", features.dtype());
  }
  return detail::conv::convolve(op, features, weights, plan, options);
}

Array sparse_conv_input_grad(const Context& context, const View& output_grad, const View& weights,
                             const ConvPlan& plan, const ConvGradOptions& options) {
  PLAIT_USING_SUBJECT(conv);
  const Operation op(context, "sparse_conv_input_grad");
  const ConvTables& tables = ConvTables::of(op, plan);
  const TilesView& forward = tables.forward();
  const DType dtype = output_grad.dtype();
  expect_rows(op, "output_grad", output_grad, forward.rows, "targets");
  expect_type_of(op, "weights", weights, "output_grad", dtype);
  expect_weights(op, weights, forward.taps);
  if (weights.shape()[2] != output_grad.shape()[1]) {
    op.fail("weights must have shape [K, C_in / groups, ", output_grad.shape()[1],
            "] to match output_grad, got ", weights.shape());
  }
  per_group(op, weights.shape()[2], options.groups, "output");  // groups is now safe to multiply by
  const int64_t inputs = min(weights.shape()[1], INT64_MAX / max_channels) * options.groups;
  const Channels channels = channels_of(op, inputs, weights.shape()[2], options.groups);

  Array output = op.result(dtype, {tables.sources(), inputs});
  if (output.size() == 0) return output;
  const Inverse& inverse = tables.inverse(op);
  const Packed input(op, output_grad);
  const ImplicitGemm product{.tiles = inverse.mirrored ? forward : inverse.tiles.view,
                             .next = static_cast<const int32_t*>(inverse.next.data()),
                             .dtype = dtype,
                             .tf32 = options.tf32,
                             .channels = {channels.groups, channels.out, channels.in},
                             .input = input.data(),
                             .input_rows = forward.rows,
                             .weights = transposed_weights_of(weights, channels, inverse.mirrored),
                             .bias = nullptr,
                             .output = output.mutable_data()};
  PLAIT_ON_DEVICE(multiply, op, product);
  return output;
}

Array sparse_conv_weight_grad(const Context& context, const View& features, const View& output_grad,
                              const ConvPlan& plan, const ConvGradOptions& options) {
  return detail::conv::weight_gradient({context, "sparse_conv_weight_grad"}, features, output_grad,
                                       plan, options, {});
}

}  // namespace plait
