// The steps of train_som one at a time, on the host, for plait.dask to spread over its workers.
#include "embedsom/epoch.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using detail::Operation;
using nb::handle;

View host_input(Call& call, const char* argument, handle array) {
  const View view = call.input(argument, array);
  if (view.device().is_cuda()) {
    detail::fail(call.name(), argument, " must be in host memory, got ", view.device());
  }
  return view;
}

/// The ranks, among `available` finite rows, of those that train_som starts from.
nb::object starting_ranks(int64_t available, int count, handle seed) {
  const Call call("train_som");
  const auto bits = static_cast<uint64_t>(call.integer("seed", seed));
  const Operation op(Context::cpu(), call.name());
  nb::list ranks;
  for (const int64_t rank : detail::som::starting_ranks(op, available, count, bits))
    ranks.append(rank);
  return ranks;
}

/// The Totals of some of the points. Those of all the points are the sum of such arrays.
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

void bind_som_epoch(nb::module_& module) {
  bind(module, "som_starting_ranks", starting_ranks);
  bind(module, "som_totals", sum_points);
  bind(module, "som_move", move_landmarks);
}

const Subject subject(bind_som_epoch);

}  // namespace
}  // namespace plait::python
