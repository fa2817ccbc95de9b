// The outputs of a strided window, as a dense convolution has them. The conventions of
// coordinates.hpp apply. The size of the result depends on the data, so this waits for the stream.
#pragma once

#include <optional>

#include "plait/array.hpp"

namespace plait {

/// Each Dims holds one value, or one per axis.
struct WindowOptions {
  Dims padding = {0};
  Dims dilation = {1};
  /// The input's extent: rows lie in [0, shape), and outputs are clipped to a dense convolution's.
  /// Without it nothing is clipped.
  std::optional<Dims> shape = {};
  std::optional<View> batch_dims = {};
  bool validate = true;
};

struct WindowOutputs {
  /// Sorted and distinct, of the input's type, in units divided by the stride.
  Array coordinates;
  std::optional<Array> batch_dims;
};

/// Every cell o for which some o * stride - padding + tap * dilation is an input, with taps from 0
/// to kernel_size - 1. The input needs no order and may repeat.
WindowOutputs window_outputs(const Context& context, const View& coordinates,
                             const Dims& kernel_size, const Dims& stride,
                             const WindowOptions& options = {});

}  // namespace plait
