// Bindings of the sampled product (SDDMM) and the sparse softmax. Each gives new values.
#include "plait/sddmm.hpp"

#include "sparse.hpp"
#include "sparse/softmax/rows.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;

nb::object sddmm(handle a, handle x, handle y) {
  Call call("sddmm");
  const sparse::Tensor pattern = tensor_input(call, "a", a);
  const View left = call.input("x", x);
  const View right = call.input("y", y);
  return call.output(call.run(
      [&](const Context& context) { return sparse::sddmm(context, pattern, left, right); }));
}

template <auto Function>
nb::object along_axis(handle a, handle axis) {
  Call call("softmax");
  const sparse::Tensor tensor = tensor_input(call, "a", a);
  const int64_t number = call.integer("axis", axis);
  return call.output(call.run([&](const Context& context) {
    return Function(detail::Operation(context, call.name()), tensor, number);
  }));
}

void bind_sddmm(nb::module_& module) {
  bind(module, "sddmm", sddmm, "a", "x", "y");
  bind(module, "sparse_softmax", along_axis<detail::sparse_ops::softmax_values>, "a", "axis");
  bind(module, "sparse_row_totals", along_axis<detail::sparse_ops::row_totals>, "a", "axis");
}

const Subject subject(bind_sddmm);

}  // namespace
}  // namespace plait::python
