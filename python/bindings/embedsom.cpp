#include "plait/embedsom.hpp"

#include "core/message.hpp"
#include "embedsom/kernels.hpp"
#include "real_argument.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

/// The GPU that is to work on host points. `gpu` is None, a GPU's number, or -1 for the CPU.
std::optional<Context> borrowed_gpu(const Call& call, const View& points, handle gpu) {
  if (gpu.is_none()) return std::nullopt;
  const int number = nb::cast<int>(gpu);
  const Context context = number < 0 ? Context::cpu() : Context::cuda(number);
  if (points.device() == context.device()) return std::nullopt;
  if (points.device().is_cuda()) {
    detail::fail(call.name(), "device must be that of points, ", points.device(), ", got ",
                 context.device());
  }
  return context;
}

nb::object train(handle points, handle shape, handle epochs, handle radii, handle init, handle seed,
                 handle gpu, bool validate) {
  Call call("train_som");
  const View rows = call.input("points", points);
  const Dims extents = call.integers("shape", shape);
  SomOptions options{call.integer("epochs", epochs), std::nullopt,
                     call.optional_small_input("init", init),
                     static_cast<std::uint64_t>(call.integer("seed", seed)), validate};
  if (!radii.is_none()) options.radii = call.reals("radii", radii);
  const std::optional<Context> worker = borrowed_gpu(call, rows, gpu);
  Som som = call.run([&](const Context& context) {
    if (!worker) return train_som(context, rows, extents, options);
    const Som there = train_som(*worker, rows, extents, options);
    return Som{Array::copy_of(context, to_host(*worker, there.landmarks)),
               Array::copy_of(context, to_host(*worker, there.layout))};
  });
  return call.outputs(som.landmarks, som.layout);
}

nb::object embed(handle points, handle landmarks, handle layout, handle k, handle boost,
                 handle adjust, handle gpu, bool validate) {
  Call call("embedsom");
  const View rows = call.input("points", points);
  const View marks = call.input("landmarks", landmarks);
  const View places = call.small_input("layout", layout);
  EmbedSomOptions options{std::nullopt, real_of(call, "boost", boost),
                          real_of(call, "adjust", adjust), validate};
  if (!k.is_none()) options.k = call.integer("k", k);
  const std::optional<Context> worker = borrowed_gpu(call, rows, gpu);
  return call.output(call.run([&](const Context& context) {
    // With other ranks, the call on the host reports what is wrong.
    if (!worker || rows.rank() != 2 || places.rank() != 2 || places.shape()[1] > 3) {
      return embedsom(context, rows, marks, places, options);
    }
    Array positions = Array::empty(context, rows.dtype(), {rows.shape()[0], places.shape()[1]});
    embedsom_into(*worker, rows, marks, places, positions, options);
    return positions;
  }));
}

/// For the command line, which trains an epoch at a time to show its progress.
double first_radius(handle shape) {
  const Call call("train_som");
  return detail::som::first_radius(
      detail::som::checked_shape({Context::cpu(), call.name()}, call.integers("shape", shape)));
}

void bind_embedsom(nb::module_& module) {
  bind(module, "train_som", train);
  bind(module, "som_first_radius", first_radius);
  bind(module, "embedsom", embed);
}

const Subject subject(bind_embedsom);

}  // namespace
}  // namespace plait::python
