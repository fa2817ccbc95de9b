// The per-device functions behind plait/windows.hpp. Their arguments have already been checked.
#pragma once

#include <span>
#include <vector>

#include "coords/arguments.hpp"
#include "plait/windows.hpp"
#include "primitives/clouds.hpp"
#include "primitives/fault.hpp"

namespace plait::detail::coords {

/// The `count` output cells first, first + step, ... that one input reaches on one axis.
struct CellRun {
  int64_t first;
  int64_t count;
  /// Whether the axis's limits removed any cell.
  bool clipped;
};

/// A convolution's window on one axis. Its sizes and its dilated extent fit int32. The default is
/// the identity.
struct AxisWindow {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  /// Inclusive limits of the outputs.
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
  /// The taps that land on one input are `period` apart, and their outputs are `step` apart.
  /// `common` is gcd(stride, dilation), and `inverse` is the inverse of `step` modulo `period`.
  int64_t common = 1;
  int64_t period = 1;
  int64_t step = 1;
  int64_t inverse = 0;

  int64_t max_outputs() const { return ceil_div(size, period); }

  /// Returns the outputs whose window covers `input`. Solves output * stride + tap * dilation ==
  /// input + padding. Outputs are counted from input / stride, so that nothing overflows at the
  /// ends of int64.
  PLAIT_INLINE CellRun outputs_of(int64_t input) const {
    const int64_t base = stride == 1 ? input : input / stride;
    const int64_t rest = input - base * stride + padding;
    int64_t bottom = rest - (size - 1) * dilation;
    int64_t count = size;
    if (stride > 1) {
      if (common > 1 && rest % common != 0) return {};
      const int64_t tap = (rest + stride) / common % period * inverse % period;
      if (tap >= size) return {};
      count = (size - 1 - tap) / period + 1;
      bottom = (rest - tap * dilation) / stride - (count - 1) * step;
    }
    const int64_t under = near_difference(low, base) - bottom;
    const int64_t over = bottom + (count - 1) * step - near_difference(high, base);
    const int64_t skipped = under > 0 ? ceil_div(under, step) : 0;
    const int64_t kept = count - skipped - (over > 0 ? ceil_div(over, step) : 0);
    if (kept <= 0) return {0, 0, true};
    return {base + (bottom + skipped * step), kept, kept < count};
  }

 private:
  /// Returns a - b, saturated at 2^40, which is far wider than any window.
  PLAIT_INLINE static int64_t near_difference(int64_t a, int64_t b) {
    const uint64_t gap = static_cast<uint64_t>(max(a, b)) - static_cast<uint64_t>(min(a, b));
    const auto held = static_cast<int64_t>(min(gap, uint64_t{1} << 40));
    return a < b ? -held : held;
  }
};

/// A convolution's window on every axis.
struct Window {
  AxisWindow axes[max_dims];
  /// Whether outputs beyond the limits are dropped. If not, the limits are those of the
  /// coordinates' type, and to pass them is an error.
  bool clips = false;
};

/// The bitmap that holds the outputs of a window, with a bit for each cell of their grid.
struct BitmapGrid {
  static constexpr int axes = 3;
  /// Each cloud begins at a multiple of this.
  static constexpr int block_bits = 256;
  /// Coordinates and the window's numbers lie below this, so that their sums fit int32.
  static constexpr int64_t max_reach = 1 << 29;

  /// The most grids that are marked at once.
  static constexpr int max_in_turn = 6;

  /// It clips, and has no dilation.
  Window window;
  /// All clouds together have fewer than 2^31 bits.
  uint32_t cloud_bits;
};

/// Marks the outputs of windows in their bitmaps. Each window applies to the outputs of the one
/// before it, but all are marked straight from the inputs, so that they share one wait.
PLAIT_PER_DEVICE(std::vector<WindowOutputs> find_outputs_in_bitmaps(
    const Operation& op, const Clouds& inputs, std::span<const BitmapGrid> grids,
    std::optional<DType> batch_dtype))

/// A window over inputs that lie in [0, shape).
struct WindowStep {
  Dims size;
  Dims stride;
  Dims padding;
  Dims dilation;
  Dims shape;
};

/// Applies window_outputs in turn, for as many of the first steps as can share one wait. That may
/// be none.
std::vector<WindowOutputs> outputs_in_turn(const Operation& op, const Clouds& inputs,
                                           std::span<const WindowStep> steps,
                                           std::optional<DType> batch_dtype);

/// Returns the first row, if any, that lies outside [0, shape).
PLAIT_PER_DEVICE(Fault find_row_outside(const Operation& op, const Clouds& clouds,
                                        const AxisValues<int64_t>& shape))

/// Lists every row's outputs, then sorts them and drops the repeats.
PLAIT_PER_DEVICE(WindowOutputs find_window_outputs(const Operation& op, const Clouds& inputs,
                                                   const Window& window,
                                                   std::optional<DType> batch_dtype))

}  // namespace plait::detail::coords
