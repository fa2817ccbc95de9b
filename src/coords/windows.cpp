// The entry point window_outputs. It checks the window, and applies it through a bitmap, or else a
// few axes at a time.
#include "coords/windows.hpp"
#include "coords/tuning.hpp"

#include <numeric>
#include <utility>

namespace plait {
namespace detail::coords {
namespace {

/// Returns the inverse of `value` modulo a coprime `modulus`, by the extended Euclidean algorithm.
int64_t modular_inverse(int64_t value, int64_t modulus) {
  int64_t inverse = 0;
  int64_t next = 1;
  for (int64_t divisor = modulus; value != 0;) {
    inverse = std::exchange(next, inverse - divisor / value * next);
    divisor = std::exchange(value, divisor % value);
  }
  return (inverse % modulus + modulus) % modulus;
}

/// Checks one axis of a window, and fills in its derived members.
AxisWindow checked_axis(const Operation& op, AxisWindow axis, DType dtype) {
  if (axis.padding < 0) op.fail("padding must be at least 0, got ", axis.padding);
  if (max(max(axis.size, axis.stride), max(axis.padding, axis.dilation)) > INT32_MAX ||
      (axis.size - 1) * axis.dilation > INT32_MAX) {
    op.fail("a window must fit int32, got kernel_size ", axis.size, ", stride ", axis.stride,
            ", padding ", axis.padding, " and dilation ", axis.dilation);
  }
  axis.high = largest_integer(dtype);
  axis.low = -axis.high - 1;
  axis.common = std::gcd(axis.stride, axis.dilation);
  axis.period = axis.stride / axis.common;
  axis.step = axis.dilation / axis.common;
  axis.inverse = modular_inverse(axis.step, axis.period);
  return axis;
}

/// Limits an axis's outputs to those of a dense convolution over `extent` cells.
void clip_to_dense_outputs(const Operation& op, AxisWindow& axis, int64_t extent, DType dtype) {
  int64_t slack = 2 * axis.padding - (axis.size - 1) * axis.dilation - 1;
  if (__builtin_add_overflow(extent, slack, &slack) || slack / axis.stride > axis.high) {
    op.fail("the outputs of shape ", extent, " do not fit ", dtype);
  }
  axis.low = 0;
  axis.high = slack < 0 ? -1 : slack / axis.stride;
}

Window checked_window(const Operation& op, const Clouds& inputs, const Dims& kernel_size,
                      const Dims& stride, const WindowOptions& options) {
  const auto sizes = positive_for_each_axis(op, "kernel_size", kernel_size, inputs.dims);
  const auto strides = positive_for_each_axis(op, "stride", stride, inputs.dims);
  const auto paddings = for_each_axis(op, "padding", options.padding, inputs.dims);
  const auto dilations = positive_for_each_axis(op, "dilation", options.dilation, inputs.dims);
  Window window;
  for (int i = 0; i < inputs.dims; ++i) {
    window.axes[i] =
        checked_axis(op, {sizes[i], strides[i], paddings[i], dilations[i]}, inputs.dtype);
  }
  if (!options.shape) return window;

  const auto shape = positive_for_each_axis(op, "shape", *options.shape, inputs.dims);
  window.clips = true;
  for (int i = 0; i < inputs.dims; ++i) {
    clip_to_dense_outputs(op, window.axes[i], shape[i], inputs.dtype);
  }
  if (!options.validate) return window;
  if (const Fault fault = PLAIT_ON_DEVICE(find_row_outside, op, inputs, shape)) {
    op.fail("coordinates must lie within shape ", *options.shape, ", but row ", fault.place(),
            " is ", read_row(op, inputs, fault.place()));
  }
  return window;
}

/// The bitmap for a window's outputs, if they can have one, and it is less work than a sort.
std::optional<BitmapGrid> bitmap_for(const Operation& op, const Clouds& inputs,
                                     const Window& window) {
  if (!window.clips || inputs.dims > BitmapGrid::axes || inputs.count() == 0) return std::nullopt;
  const int64_t affordable = tuning::bitmap_bits_per_row * inputs.count() +
                             (op.device().is_cuda() ? tuning::gpu_free_bitmap_bits : 0);
  const int64_t most = min<int64_t>(affordable, INT32_MAX) / inputs.batches.clouds;
  int64_t cells = 1;
  int64_t outputs = 1;
  for (const AxisWindow& axis : std::span(window.axes, inputs.dims)) {
    if (axis.dilation > 1 || axis.high < 0 || axis.high >= most ||
        max((axis.high + 1) * axis.stride + axis.size, axis.padding) >= BitmapGrid::max_reach) {
      return std::nullopt;
    }
    cells *= axis.high + 1;
    outputs *= axis.max_outputs();
    if (cells + BitmapGrid::block_bits > most || outputs > tuning::max_marked_outputs) {
      return std::nullopt;
    }
  }
  const int64_t blocks = ceil_div<int64_t>(cells, BitmapGrid::block_bits);
  return BitmapGrid{window, static_cast<uint32_t>(blocks * BitmapGrid::block_bits)};
}

}  // namespace

std::vector<WindowOutputs> outputs_in_turn(const Operation& op, const Clouds& inputs,
                                           std::span<const WindowStep> steps,
                                           std::optional<DType> batch_dtype) {
  // A CPU has no wait to save.
  const size_t most = op.device().is_cuda() ? BitmapGrid::max_in_turn : 1;
  std::vector<BitmapGrid> grids;
  int64_t reach[BitmapGrid::axes] = {1, 1, 1};  // the outputs of one input, along each axis
  for (const WindowStep& step : steps.first(min(steps.size(), most))) {
    const WindowOptions options{
        .padding = step.padding, .dilation = step.dilation, .shape = step.shape, .validate = false};
    const Window window = checked_window(op, inputs, step.size, step.stride, options);
    const std::optional<BitmapGrid> grid = bitmap_for(op, inputs, window);
    if (!grid) break;
    for (int i = 0; i < inputs.dims; ++i) {
      reach[i] = ceil_div(reach[i] - 1 + window.axes[i].size, window.axes[i].stride);
    }
    if (!grids.empty() && reach[0] * reach[1] * reach[2] > tuning::max_outputs_in_turn) break;
    grids.push_back(*grid);
  }
  if (grids.empty()) return {};
  return PLAIT_ON_DEVICE(find_outputs_in_bitmaps, op, inputs, grids, batch_dtype);
}

}  // namespace detail::coords

WindowOutputs window_outputs(const Context& context, const View& coordinates,
                             const Dims& kernel_size, const Dims& stride,
                             const WindowOptions& options) {
  PLAIT_USING_SUBJECT(coords);
  const Operation op(context, "window_outputs");
  const CloudsArgument inputs(op, "coordinates", coordinates, "batch_dims", options.batch_dims);
  Clouds clouds = inputs.clouds();
  const Window window = checked_window(op, clouds, kernel_size, stride, options);
  if (options.validate) inputs.batch().check(op);

  if (const std::optional<BitmapGrid> grid = bitmap_for(op, clouds, window)) {
    const std::span grids(&*grid, 1);
    return std::move(
        PLAIT_ON_DEVICE(find_outputs_in_bitmaps, op, clouds, grids, inputs.batch().dtype())[0]);
  }
  WindowOutputs result;
  for (int axis = 0; axis < clouds.dims;) {
    Window pass{.axes = {}, .clips = window.clips};
    int64_t outputs = 1;
    do {
      outputs *= window.axes[axis].max_outputs();
      pass.axes[axis] = window.axes[axis];
      ++axis;
    } while (axis < clouds.dims && outputs * window.axes[axis].max_outputs() <=
                                       detail::coords::tuning::max_outputs_per_pass);
    result = PLAIT_ON_DEVICE(find_window_outputs, op, clouds, pass, inputs.batch().dtype());
    clouds.data = result.coordinates.data();
    clouds.batches.rows = result.coordinates.shape()[0];
    if (const std::optional<Array>& boundaries = result.batch_dims) {
      clouds.batches.boundaries = {boundaries->data(), boundaries->dtype() == DType::int64};
    }
  }
  return result;
}

}  // namespace plait
