// Bindings of the batch norm of plait.nn, and of its gradient.
#include "network/batch_norm.hpp"

#include "subjects.hpp"
#include "tracked.hpp"

namespace plait::python {
namespace {

using nb::handle;
using namespace detail::network;

constexpr const char* name = "BatchNorm";

/// Returns the result, and with `keep` the coefficients.
nb::tuple batch_norm(handle features, handle weight, handle bias, handle running_mean,
                     handle running_var, handle batches, bool batch_statistics, double epsilon,
                     double momentum, bool keep, bool relu) {
  Call call(name);
  TrackedInputs tracked(call);
  const View rows = call.input("features", features);
  const NormOperands operands{tracked.optional_view("weight", weight),
                              tracked.optional_view("bias", bias),
                              call.optional_input("running_mean", running_mean),
                              call.optional_input("running_var", running_var),
                              call.optional_input("num_batches_tracked", batches)};
  Normalized result = call.run([&](const Context& context) {
    return normalize_batch({context, name}, rows, operands,
                           {batch_statistics, epsilon, momentum, keep, relu});
  });
  return call.outputs(result.values, result.coefficients);
}

/// `wanted` and the result have an entry for the features, the weight and the bias.
nb::tuple batch_norm_grad(handle output_grad, handle features, handle coefficients,
                          bool batch_statistics, handle wanted, bool relu) {
  Call call(name);
  TrackedInputs tracked(call);
  const View vectors = call.input("coefficients", coefficients);
  const View gradient = call.input("output_grad", output_grad);
  const View rows = tracked.view("features", features);
  const NormWanted which{nb::cast<bool>(wanted[0]), nb::cast<bool>(wanted[1]),
                         nb::cast<bool>(wanted[2])};
  NormGradients grads = call.run([&](const Context& context) {
    return normalize_batch_grad({context, name}, gradient, rows, vectors, batch_statistics, which,
                                relu);
  });
  return call.outputs(grads.features, grads.weight, grads.bias);
}

void bind_batch_norm(nb::module_& module) {
  bind(module, "batch_norm", batch_norm, "features", "weight", "bias", "running_mean",
       "running_var", "batches", nb::kw_only(), "batch_statistics", "epsilon", "momentum", "keep",
       "relu");
  bind(module, "batch_norm_grad", batch_norm_grad, "output_grad", "features", "coefficients",
       nb::kw_only(), "batch_statistics", "wanted", "relu");
}

const Subject subject(bind_batch_norm);

}  // namespace
}  // namespace plait::python
