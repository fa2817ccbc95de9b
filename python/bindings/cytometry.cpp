// Bindings of the logicle transform and of metaclusters.
#include "plait/cytometry.hpp"

#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

nb::object transform(handle values, handle top, handle width, handle decades,
                     handle extra_decades) {
  Call call("logicle");
  const View input = call.input("values", values);
  const LogicleOptions options{call.real("top", top), call.real("width", width),
                               call.real("decades", decades),
                               call.real("extra_decades", extra_decades)};
  return call.output(
      call.run([&](const Context& context) { return logicle(context, input, options); }));
}

nb::object cluster(handle landmarks, handle n) {
  Call call("metacluster");
  const View rows = call.input("landmarks", landmarks);
  const int64_t count = call.integer("n", n);
  return call.output(
      call.run([&](const Context& context) { return metacluster(context, rows, count); }));
}

void bind_cytometry(nb::module_& module) {
  bind(module, "logicle", transform, "values", nb::kw_only(), "top", "width", "decades",
       "extra_decades");
  bind(module, "metacluster", cluster, "landmarks", nb::kw_only(), "n");
}

const Subject subject(bind_cytometry);

}  // namespace
}  // namespace plait::python
