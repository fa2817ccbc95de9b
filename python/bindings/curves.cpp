// Bindings of the space-filling curves: Morton and Hilbert keys, and the scan of a tile.
#include "plait/curves.hpp"

#include "core/message.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;
using Scan = DynamicSpaceFillingCurve;

constexpr const char* scan_name = "SpaceFillingCurve";

/// An integer argument that must fit an int.
int small_integer(const Call& call, const char* argument, handle value) {
  const int64_t wide = call.integer(argument, value);
  if (wide != static_cast<int>(wide)) {
    detail::fail(call.name(), argument, " is out of range, got ", wide);
  }
  return static_cast<int>(wide);
}

Curve curve_named(const Call& call, handle name) {
  return static_cast<Curve>(call.choice("curve", name, {"morton", "hilbert"}));
}

nb::object encode(handle coordinates, handle depth, handle curve, handle batch_dims,
                  bool validate) {
  Call call("curve_keys");
  const View cells = call.input("coordinates", coordinates);
  const int levels = small_integer(call, "depth", depth);
  const Curve kind = curve_named(call, curve);
  const CurveOptions options{call.optional_small_input("batch_dims", batch_dims), validate};
  return call.output(call.run(
      [&](const Context& context) { return curve_keys(context, cells, levels, kind, options); }));
}

nb::object decode(handle keys, handle ndim, handle depth, handle curve, bool validate) {
  Call call("curve_coordinates");
  const View values = call.input("keys", keys);
  const int axes = small_integer(call, "ndim", ndim);
  const int levels = small_integer(call, "depth", depth);
  const Curve kind = curve_named(call, curve);
  return call.output(call.run([&](const Context& context) {
    return curve_coordinates(context, values, axes, levels, kind, validate);
  }));
}

Scan make_scan(handle lengths, handle access_order, handle scalars_per_access, bool snake) {
  const Call call(scan_name);
  const auto given = [&](const char* argument, handle values) {
    return values.is_none() ? std::nullopt : std::optional(call.integers(argument, values));
  };
  return Scan(call.integers("lengths", lengths), given("access_order", access_order),
              given("scalars_per_access", scalars_per_access), snake);
}

/// Calls a method of the scan whose arguments number accesses, and gives its result as a tuple.
template <auto Method, class... Handles>
nb::tuple at(const Scan& scan, Handles... accesses) {
  return tuple_of((scan.*Method)(Call(scan_name).integer("an access", accesses)...));
}

nb::object indices(const Scan& scan) {
  return export_array([&] {
    const nb::gil_scoped_release unlocked;
    return scan.indices();
  }());
}

int64_t position(const Scan& scan, handle index) {
  return scan.position(Call(scan_name).integers("index", index));
}

void bind_curves(nb::module_& module) {
  bind(module, "curve_keys", encode, "coordinates", nb::kw_only(), "depth", "curve", "batch_dims",
       "validate");
  bind(module, "curve_coordinates", decode, "keys", nb::kw_only(), "ndim", "depth", "curve",
       "validate");
  nb::class_<Scan>(module, "Scan")
      .def("num_accesses", &Scan::num_accesses)
      .def("scalars_per_vector", &Scan::scalars_per_vector)
      .def("lengths", at<&Scan::lengths>)
      .def("scalars_per_access", at<&Scan::scalars_per_access>)
      .def("access_lengths", at<&Scan::access_lengths>)
      .def("dim_access_order", at<&Scan::dim_access_order>)
      .def("ordered_access_lengths", at<&Scan::ordered_access_lengths>)
      .def("to_index_adaptor", at<&Scan::to_index_adaptor, handle>, argument("i"))
      .def("index", at<&Scan::index, handle>, argument("i"))
      .def("forward_step", at<&Scan::forward_step, handle>, argument("i"))
      .def("backward_step", at<&Scan::backward_step, handle>, argument("i"))
      .def("step_between", at<&Scan::step_between, handle, handle>, argument("a"), argument("b"))
      .def("position", position, argument("index"))
      .def("indices", indices);
  bind(module, "make_scan", make_scan, nb::kw_only(), "lengths", "access_order",
       "scalars_per_access", "snake");
}

const Subject subject(bind_curves);

}  // namespace
}  // namespace plait::python
