// Bindings of sparse convolution and its gradients, and of the layers of plait.nn that use them.
#include "plait/convolution.hpp"

#include "core/message.hpp"
#include "network/conv_layer.hpp"
#include "subjects.hpp"
#include "tracked.hpp"

namespace plait::python {
namespace {

using nb::handle;
using namespace detail::network;

/// A ConvPlan, with the array library and device of its kernel map, which its operands must share.
struct BoundConvPlan {
  ConvPlan plan;
  Origin origin;

  Call call(const char* name) const { return {name, "the plan's kernel_map", origin}; }
  bool is_free_to_read(Stream stream) const {
    return !origin.uses || origin.uses->is_free_to_read(stream);
  }
};

BoundConvPlan make_plan(handle kernel_map, handle num_sources, bool validate) {
  Call call("ConvPlan");
  const View map = call.input("kernel_map", kernel_map);
  const int64_t sources = call.integer("num_sources", num_sources);
  return {
      call.run([&](const Context& context) { return ConvPlan(context, map, sources, {validate}); }),
      call.origin()};
}

void prepare_gradients(const BoundConvPlan& plan) {
  plan.call("ConvPlan.prepare_gradients").run([&](const Context& context) {
    plan.plan.prepare_gradients(context);
  });
}

nb::object forward(handle features, handle weights, const BoundConvPlan& plan, handle bias,
                   handle groups, bool tf32) {
  Call call = plan.call("sparse_conv");
  const View rows = call.input("features", features);
  const View matrices = call.input("weights", weights);
  const ConvOptions options{call.optional_input("bias", bias), call.integer("groups", groups),
                            tf32};
  return call.output(call.run([&](const Context& context) {
    return sparse_conv(context, rows, matrices, plan.plan, options);
  }));
}

nb::object input_grad(handle output_grad, handle weights, const BoundConvPlan& plan, handle groups,
                      bool tf32) {
  Call call = plan.call("sparse_conv_input_grad");
  const View gradient = call.input("output_grad", output_grad);
  const View matrices = call.input("weights", weights);
  const ConvGradOptions options{call.integer("groups", groups), tf32};
  return call.output(call.run([&](const Context& context) {
    return sparse_conv_input_grad(context, gradient, matrices, plan.plan, options);
  }));
}

nb::object weight_grad(handle features, handle output_grad, const BoundConvPlan& plan,
                       handle groups, bool tf32) {
  Call call = plan.call("sparse_conv_weight_grad");
  const View rows = call.input("features", features);
  const View gradient = call.input("output_grad", output_grad);
  const ConvGradOptions options{call.integer("groups", groups), tf32};
  return call.output(call.run([&](const Context& context) {
    return sparse_conv_weight_grad(context, rows, gradient, plan.plan, options);
  }));
}

nb::object layer_forward(handle features, handle weights, handle bias, const BoundConvPlan& plan,
                         int64_t groups, bool out_first, bool tf32) {
  Call call = plan.call("sparse_conv");
  TrackedInputs tracked(call);
  const View rows = tracked.view("features", features);
  const ConvLayer layer{tracked.view("weights", weights), out_first, groups, tf32};
  const std::optional<View> added = tracked.optional_view("bias", bias);
  return call.output(call.run([&](const Context& context) {
    return convolve_layer({context, call.name()}, rows, layer, added, plan.plan);
  }));
}

/// `wanted` and the result have an entry for the features, the weights and the bias.
nb::tuple layer_backward(handle output_grad, handle features, handle weights,
                         const BoundConvPlan& plan, const BoundConvPlan* reverse, int64_t groups,
                         bool out_first, bool tf32, handle wanted) {
  Call call = plan.call("sparse_conv");
  TrackedInputs tracked(call);
  const View gradient = tracked.view("output_grad", output_grad);
  const ConvLayer layer{tracked.view("weights", weights), out_first, groups, tf32};
  ConvWanted which{nb::cast<bool>(wanted[0]), std::nullopt, nb::cast<bool>(wanted[2])};
  if (nb::cast<bool>(wanted[1])) which.weights_from = tracked.view("features", features);
  ConvGradients grads = call.run([&](const Context& context) {
    const bool suits =
        reverse == &plan || (reverse != nullptr && reverse->is_free_to_read(context.stream()));
    return convolve_layer_grad({context, call.name()}, gradient, layer, plan.plan,
                               suits ? &reverse->plan : nullptr, which);
  });
  return call.outputs(grads.features, grads.weights, grads.bias);
}

void bind_convolution(nb::module_& module) {
  nb::class_<BoundConvPlan>(module, "ConvPlan")
      .def_prop_ro("kernel_volume",
                   [](const BoundConvPlan& self) { return self.plan.kernel_volume(); })
      .def_prop_ro("num_sources", [](const BoundConvPlan& self) { return self.plan.num_sources(); })
      .def_prop_ro("num_targets", [](const BoundConvPlan& self) { return self.plan.num_targets(); })
      .def("prepare_gradients", prepare_gradients);
  bind(module, "make_conv_plan", make_plan, "kernel_map", nb::kw_only(), "num_sources", "validate");
  bind(module, "sparse_conv", forward, "features", "weights", "plan", nb::kw_only(), "bias",
       "groups", "tf32");
  bind(module, "sparse_conv_input_grad", input_grad, "output_grad", "weights", "plan",
       nb::kw_only(), "groups", "tf32");
  bind(module, "sparse_conv_weight_grad", weight_grad, "features", "output_grad", "plan",
       nb::kw_only(), "groups", "tf32");
  bind(module, "conv_layer", layer_forward, "features", "weights", "bias", "plan", "groups",
       "out_first", "tf32");
  bind(module, "conv_layer_grad", layer_backward, "output_grad", "features", "weights", "plan",
       "reverse", "groups", "out_first", "tf32", "wanted");
}

const Subject subject(bind_convolution);

}  // namespace
}  // namespace plait::python
