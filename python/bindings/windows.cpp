#include "plait/windows.hpp"

#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

nb::tuple windows(handle coordinates, handle kernel_size, handle stride, handle padding,
                  handle dilation, handle shape, handle batch_dims, bool validate) {
  Call call("window_outputs");
  const View rows = call.input("coordinates", coordinates);
  const Dims sizes = call.integers("kernel_size", kernel_size);
  const Dims steps = call.integers("stride", stride);
  WindowOptions options{.padding = call.integers("padding", padding),
                        .dilation = call.integers("dilation", dilation),
                        .batch_dims = call.optional_small_input("batch_dims", batch_dims),
                        .validate = validate};
  if (!shape.is_none()) options.shape = call.integers("shape", shape);
  WindowOutputs result = call.run(
      [&](const Context& context) { return window_outputs(context, rows, sizes, steps, options); });
  return call.outputs(result.coordinates, result.batch_dims);
}

void bind_windows(nb::module_& module) { bind(module, "window_outputs", windows); }

const Subject subject(bind_windows);

}  // namespace
}  // namespace plait::python
