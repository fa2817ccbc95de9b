// The binding of farthest-point sampling.
#include "plait/farthest_points.hpp"

#include <nanobind/stl/vector.h>

#include "subjects.hpp"

namespace plait::python {
namespace {

nb::tuple sample(nb::handle points, const std::vector<int64_t>& count,
                 const std::vector<int64_t>& start, nb::handle batch_dims) {
  Call call("farthest_points");
  const View rows = call.input("points", points);
  const FarthestPointsOptions options{start, call.optional_small_input("batch_dims", batch_dims)};
  FarthestPoints picked = call.run(
      [&](const Context& context) { return farthest_points(context, rows, count, options); });
  return call.outputs(picked.indices, picked.distances);
}

void bind_farthest_points(nb::module_& module) {
  bind(module, "farthest_points", sample, "points", nb::kw_only(), "count", "start", "batch_dims");
}

const Subject subject(bind_farthest_points);

}  // namespace
}  // namespace plait::python
