// Bindings of the batch norm and the instance norm of plait.nn, and of their gradients.
#include "network/norm_layers.hpp"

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

NormWanted wanted_of(handle wanted) {
  return {nb::cast<bool>(wanted[0]), nb::cast<bool>(wanted[1]), nb::cast<bool>(wanted[2])};
}

/// `wanted` and the result have an entry for the features, the weight and the bias.
nb::tuple batch_norm_grad(handle output_grad, handle features, handle coefficients,
                          bool batch_statistics, handle wanted, bool relu) {
  Call call(name);
  TrackedInputs tracked(call);
  const View vectors = call.input("coefficients", coefficients);
  const View gradient = call.input("output_grad", output_grad);
  const View rows = tracked.view("features", features);
  const NormWanted which = wanted_of(wanted);
  NormGradients grads = call.run([&](const Context& context) {
    return normalize_batch_grad({context, name}, gradient, rows, vectors, batch_statistics, which,
                                relu);
  });
  return call.outputs(grads.features, grads.weight, grads.bias);
}

Instances instances_of(Call& call, TrackedInputs& tracked, handle features, handle weight,
                       handle boundaries, handle order) {
  const View ends = call.input("boundaries", boundaries);
  return {tracked.view("features", features), ends, call.optional_input("order", order),
          tracked.optional_view("weight", weight)};
}

/// Returns the result and the moments.
nb::tuple instance_norm(handle features, handle weight, handle bias, handle boundaries,
                        handle order, double epsilon) {
  Call call("InstanceNorm");
  TrackedInputs tracked(call);
  const Instances instances = instances_of(call, tracked, features, weight, boundaries, order);
  const std::optional<View> shift = tracked.optional_view("bias", bias);
  Normalized result = call.run([&](const Context& context) {
    return normalize_instances({context, call.name()}, instances, shift, epsilon);
  });
  return call.outputs(result.values, result.coefficients);
}

nb::tuple instance_norm_grad(handle output_grad, handle features, handle weight, handle moments,
                             handle boundaries, handle order, handle wanted) {
  Call call("InstanceNorm");
  TrackedInputs tracked(call);
  const Instances instances = instances_of(call, tracked, features, weight, boundaries, order);
  const View gradient = call.input("output_grad", output_grad);
  const View vectors = call.input("moments", moments);
  const NormWanted which = wanted_of(wanted);
  NormGradients grads = call.run([&](const Context& context) {
    return normalize_instances_grad({context, call.name()}, gradient, instances, vectors, which);
  });
  return call.outputs(grads.features, grads.weight, grads.bias);
}

void bind_norms(nb::module_& module) {
  bind(module, "batch_norm", batch_norm, "features", "weight", "bias", "running_mean",
       "running_var", "batches", nb::kw_only(), "batch_statistics", "epsilon", "momentum", "keep",
       "relu");
  bind(module, "batch_norm_grad", batch_norm_grad, "output_grad", "features", "coefficients",
       nb::kw_only(), "batch_statistics", "wanted", "relu");
  bind(module, "instance_norm", instance_norm, "features", "weight", "bias", nb::kw_only(),
       "boundaries", "order", "epsilon");
  bind(module, "instance_norm_grad", instance_norm_grad, "output_grad", "features", "weight",
       "moments", nb::kw_only(), "boundaries", "order", "wanted");
}

const Subject subject(bind_norms);

}  // namespace
}  // namespace plait::python
