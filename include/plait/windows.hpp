// The output coordinates of a strided sparse convolution or pooling, as a dense one has them. The
// conventions of coordinates.hpp apply. The size of the result depends on the data, so this waits
// for the stream.
#pragma once

#include <optional>

#include "plait/array.hpp"

namespace plait {

/// The options of window_outputs. Each Dims holds one value, or one per axis.
struct WindowOptions {
  /// The cells of padding on each side of the input.
  Dims padding = {0};
  /// The spacing of the window's taps.
  Dims dilation = {1};
  /// The input's extent: rows lie in [0, shape), and outputs are clipped to a dense convolution's.
  /// Without it nothing is clipped.
  std::optional<Dims> shape = {};
  /// The B + 1 row boundaries of B clouds. Without them, all rows are one cloud.
  std::optional<View> batch_dims = {};
  /// Whether to check that the rows lie within `shape`, and `batch_dims` that lie on a GPU.
  bool validate = true;
};

/// The result of window_outputs.
struct WindowOutputs {
  /// The output cells, sorted and distinct. They have the input's type, and count whole strides.
  Array coordinates;
  /// The row boundaries of the output's clouds, if the input had any.
  std::optional<Array> batch_dims;
};

/// Finds the outputs whose window covers an input: every cell o for which some `o * stride -
/// padding + tap * dilation` is an input, with taps from 0 to kernel_size - 1.
/// @param context Where the operation runs.
/// @param coordinates int32 or int64, [N, D]. They need no order and may repeat.
/// @param kernel_size The window's taps: one value, or one per axis.
/// @param stride The window's step: one value, or one per axis.
/// @param options The padding, dilation, input shape and clouds.
/// @return The output cells of each cloud.
WindowOutputs window_outputs(const Context& context, const View& coordinates,
                             const Dims& kernel_size, const Dims& stride,
                             const WindowOptions& options = {});

}  // namespace plait
