// Bindings of self-organizing maps (SOM), EmbedSOM and k-means.
#include "plait/embedsom.hpp"

#include "core/message.hpp"
#include "embedsom/epoch.hpp"
#include "embedsom/kernels.hpp"
#include "embedsom/sample.hpp"
#include "knn/transfers.hpp"
#include "plait/kmeans.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using detail::Operation;
using nb::handle;

/// The context of the GPU that is to work on points in host memory, or nothing if the work runs
/// where the points are. `device` is None, a GPU's number, or -1 for the CPU.
std::optional<Context> borrowed_gpu(const Call& call, const View& points, handle device) {
  if (device.is_none()) return std::nullopt;
  const int number = nb::cast<int>(device);
  const Context context = number < 0 ? Context::cpu() : Context::cuda(number);
  if (points.device() == context.device()) return std::nullopt;
  if (points.device().is_cuda()) {
    detail::fail(call.name(), "device must be that of points, ", points.device(), ", got ",
                 context.device());
  }
  return context;
}

/// Brings a result of a borrowed GPU back as one of the call's own context.
Array fetched(const Call& call, const Context& worker, const Array& array, const Context& context) {
  return detail::neighbors::downloaded({worker, call.name()}, array, {context, call.name()});
}

nb::object train(handle points, handle shape, handle epochs, handle radii, handle init, handle seed,
                 handle device, bool validate) {
  Call call("train_som");
  const View rows = call.input("points", points);
  const Dims extents = call.integers("shape", shape);
  SomOptions options{call.integer("epochs", epochs), std::nullopt,
                     call.optional_small_input("init", init),
                     static_cast<std::uint64_t>(call.integer("seed", seed)), validate};
  if (!radii.is_none()) options.radii = call.reals("radii", radii);
  const std::optional<Context> worker = borrowed_gpu(call, rows, device);
  Som som = call.run([&](const Context& context) {
    if (!worker) return train_som(context, rows, extents, options);
    const Som there = train_som(*worker, rows, extents, options);
    return Som{fetched(call, *worker, there.landmarks, context),
               fetched(call, *worker, there.layout, context)};
  });
  return call.outputs(som.landmarks, som.layout);
}

nb::object embed(handle points, handle landmarks, handle layout, handle k, handle boost,
                 handle adjust, handle device, bool validate) {
  Call call("embedsom");
  const View rows = call.input("points", points);
  const View marks = call.input("landmarks", landmarks);
  const View places = call.small_input("layout", layout);
  EmbedSomOptions options{std::nullopt, call.real("boost", boost), call.real("adjust", adjust),
                          validate};
  if (!k.is_none()) options.k = call.integer("k", k);
  const std::optional<Context> worker = borrowed_gpu(call, rows, device);
  return call.output(call.run([&](const Context& context) {
    // Arguments of a wrong shape take the plain call too, which reports what is wrong.
    if (!worker || rows.rank() != 2 || places.rank() != 2 || places.shape()[1] > 3) {
      return embedsom(context, rows, marks, places, options);
    }
    Array positions =
        Operation(context, call.name()).result(rows.dtype(), {rows.shape()[0], places.shape()[1]});
    embedsom_into(*worker, rows, marks, places, positions, options);
    return positions;
  }));
}

nb::tuple cluster(handle points, handle k, handle iterations, handle init, handle seed,
                  handle device) {
  Call call("kmeans");
  const View rows = call.input("points", points);
  const int64_t count = call.integer("k", k);
  const KMeansOptions options{call.integer("iterations", iterations),
                              call.optional_small_input("init", init),
                              static_cast<std::uint64_t>(call.integer("seed", seed))};
  const std::optional<Context> worker = borrowed_gpu(call, rows, device);
  KMeans found = call.run([&](const Context& context) {
    if (!worker) return kmeans(context, rows, count, options);
    const KMeans there = kmeans(*worker, rows, count, options);
    return KMeans{fetched(call, *worker, there.centers, context),
                  fetched(call, *worker, there.labels, context), there.inertia};
  });
  return nb::make_tuple(call.output(std::move(found.centers)), call.output(std::move(found.labels)),
                        found.inertia);
}

/// The default radius of the first epoch, for callers that train one epoch at a time.
double first_radius(handle shape) {
  const Call call("train_som");
  return detail::som::first_radius(
      detail::som::checked_shape({Context::cpu(), call.name()}, call.integers("shape", shape)));
}

// The rest are the steps of train_som on the host, which plait.dask spreads over its workers.

View host_input(Call& call, const char* argument, handle array) {
  const View view = call.input(argument, array);
  if (view.device().is_cuda()) {
    detail::fail(call.name(), argument, " must be in host memory, got ", view.device());
  }
  return view;
}

/// The rows that train_som starts from, each by its rank among the `available` finite rows.
nb::object starting_ranks(int64_t available, int count, handle seed) {
  const Call call("train_som");
  const auto bits = static_cast<uint64_t>(call.integer("seed", seed));
  const Operation op(Context::cpu(), call.name());
  nb::list ranks;
  for (const int64_t rank :
       detail::som::random_ranks(op, available, {count, count, "landmarks"}, bits)) {
    ranks.append(rank);
  }
  return ranks;
}

/// For each landmark, the sum and the count of the given points that are nearest to it. The totals
/// of a whole data set are the sum of those of its chunks.
nb::object sum_points(handle points, handle landmarks) {
  Call call("train_som");
  const View rows = host_input(call, "points", points);
  const View marks = call.input("landmarks", landmarks);
  return call.output(call.run([&](const Context& context) {
    return detail::som::epoch_totals({context, call.name()}, rows, marks);
  }));
}

/// The landmarks after an epoch with these totals.
nb::object move_landmarks(handle landmarks, handle totals, handle shape, double radius) {
  Call call("train_som");
  const View marks = host_input(call, "landmarks", landmarks);
  const View sums = call.input("totals", totals);
  const Dims extents = call.integers("shape", shape);
  return call.output(call.run([&](const Context& context) {
    return detail::som::moved_landmarks({context, call.name()}, marks, sums, extents, radius);
  }));
}

void bind_embedsom(nb::module_& module) {
  bind(module, "train_som", train, "points", nb::kw_only(), "shape", "epochs", "radii", "init",
       "seed", "device", "validate");
  bind(module, "kmeans", cluster, "points", nb::kw_only(), "k", "iterations", "init", "seed",
       "device");
  bind(module, "som_first_radius", first_radius, "shape");
  bind(module, "embedsom", embed, "points", "landmarks", "layout", nb::kw_only(), "k", "boost",
       "adjust", "device", "validate");
  bind(module, "som_starting_ranks", starting_ranks, nb::kw_only(), "available", "count", "seed");
  bind(module, "som_totals", sum_points, "points", "landmarks");
  bind(module, "som_move", move_landmarks, "landmarks", "totals", nb::kw_only(), "shape", "radius");
}

const Subject subject(bind_embedsom);

}  // namespace
}  // namespace plait::python
