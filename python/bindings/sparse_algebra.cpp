// Bindings of the everyday algebra on sparse tensors.
#include "plait/sparse_algebra.hpp"

#include <nanobind/stl/optional.h>

#include "sparse.hpp"
#include "sparse/algebra/operands.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using nb::handle;
using sparse::Tensor;
using sparse::TensorFormat;

/// The checked axes, and the format that views the same arrays, or None if there is none.
nb::tuple transposed_format(handle format, handle axes) {
  const Call call("transpose");
  const detail::sparse_ops::Transposition plan(detail::Operation(Context::cpu(), call.name()),
                                               nb::cast<const TensorFormat&>(format),
                                               call.integers("axes", axes));
  return nb::make_tuple(tuple_of(plan.order),
                        plan.unbatched ? std::nullopt : std::optional(plan.format));
}

/// The format and the storage of a transpose that is a copy.
nb::tuple transposed_copy(handle tensor, handle axes) {
  Call call("transpose");
  const Tensor a = tensor_input(call, "the tensor", tensor);
  const Dims order = call.integers("axes", axes);
  Tensor result = call.run([&](const Context& context) { return transpose(context, a, order); });
  TensorFormat format = result.tensor_format();
  return nb::make_tuple(std::move(format), storage_of(call, std::move(result)));
}

nb::tuple slot_coordinates(handle tensor) {
  Call call("coordinates");
  const Tensor a = tensor_input(call, "the tensor", tensor);
  auto slots = call.run([&](const Context& context) { return coordinates(context, a); });
  return call.outputs(slots.coordinates, slots.mask);
}

nb::tuple unary(const char* name, Tensor (*function)(const Context&, const Tensor&),
                handle tensor) {
  Call call(name);
  const Tensor a = tensor_input(call, "a", tensor);
  return storage_of(call, call.run([&](const Context& context) { return function(context, a); }));
}

nb::tuple binary(const char* name, Tensor (*function)(const Context&, const Tensor&, const Tensor&),
                 handle first, handle second) {
  Call call(name);
  const Tensor a = tensor_input(call, "a", first);
  const Tensor b = tensor_input(call, "b", second);
  return storage_of(call,
                    call.run([&](const Context& context) { return function(context, a, b); }));
}

/// Multiplies or divides by one of Python's own numbers, or by a dense array. A `host_scalar` is
/// an array of no axes, which need not be of the tensor's library.
nb::tuple scale(handle tensor, handle factor, bool divides, bool host_scalar) {
  Call call(divides ? "divide" : "multiply");
  const Tensor a = tensor_input(call, "a", tensor);
  const auto by = [&](const auto& b) {
    return storage_of(call, call.run([&](const Context& context) {
      return divides ? divide(context, a, b) : multiply(context, a, b);
    }));
  };
  if (PyLong_Check(factor.ptr())) return by(sparse::Scalar(call.integer("b", factor)));
  if (PyFloat_Check(factor.ptr())) return by(sparse::Scalar(call.real("b", factor)));
  if (PyComplex_Check(factor.ptr())) return by(sparse::Scalar(call.complex("b", factor)));
  return by(host_scalar ? call.small_input("b", factor) : call.input("b", factor));
}

/// A dense result and its shape. The array itself may be flat.
nb::tuple with_shape(Call& call, Array result) {
  const nb::tuple shape = tuple_of(result.shape());
  return nb::make_tuple(call.output(std::move(result)), shape);
}

nb::tuple sum_over(handle tensor, handle axis) {
  Call call("sum");
  const Tensor a = tensor_input(call, "the tensor", tensor);
  const Dims axes =
      axis.is_none() ? detail::sparse_ops::every_axis(a) : call.integers("axis", axis);
  return with_shape(call, call.run([&](const Context& context) { return sum(context, a, axes); }));
}

nb::tuple diagonal_of(handle tensor, handle k) {
  Call call("diagonal");
  const Tensor a = tensor_input(call, "the tensor", tensor);
  const int64_t offset = call.integer("k", k);
  return with_shape(call,
                    call.run([&](const Context& context) { return diagonal(context, a, offset); }));
}

nb::tuple triangle(handle tensor, handle k, bool upper) {
  Call call(upper ? "triu" : "tril");
  const Tensor a = tensor_input(call, "the tensor", tensor);
  const int64_t offset = call.integer("k", k);
  return storage_of(call, call.run([&](const Context& context) {
    return upper ? triu(context, a, offset) : tril(context, a, offset);
  }));
}

sparse::Subscript subscript_of(Call& call, handle given) {
  if (given.is(Py_Ellipsis)) return sparse::Ellipsis{};
  if (PyLong_Check(given.ptr())) return call.integer("a subscript", given);
  if (!PySlice_Check(given.ptr())) return call.small_input("an array of subscripts", given);
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(given.ptr(), &start, &stop, &step) != 0) throw nb::python_error();
  return sparse::Slice{start, stop, step};
}

nb::tuple part_of(handle tensor, handle subscripts) {
  Call call("index");
  const Tensor a = tensor_input(call, "the tensor", tensor);
  std::vector<sparse::Subscript> listed;
  for (const handle subscript : subscripts) listed.push_back(subscript_of(call, subscript));
  try {
    return storage_of(
        call, call.run([&](const Context& context) { return sparse::index(context, a, listed); }));
  } catch (const sparse::IndexError& error) {
    throw nb::index_error(error.what());
  }
}

void bind_sparse_algebra(nb::module_& module) {
  bind(module, "sparse_transposed_format", transposed_format, "format", "axes");
  bind(module, "sparse_transposed_copy", transposed_copy, "tensor", "axes");
  bind(module, "sparse_coordinates", slot_coordinates, "tensor");
  bind(
      module, "sparse_negative", [](handle a) { return unary("negative", sparse::negative, a); },
      "a");
  bind(module, "sparse_abs", [](handle a) { return unary("abs", sparse::abs, a); }, "a");
  bind(module, "sparse_conj", [](handle a) { return unary("conj", sparse::conj, a); }, "a");
  bind(
      module, "sparse_add", [](handle a, handle b) { return binary("add", sparse::add, a, b); },
      "a", "b");
  bind(
      module, "sparse_subtract",
      [](handle a, handle b) { return binary("subtract", sparse::subtract, a, b); }, "a", "b");
  bind(
      module, "sparse_multiply",
      [](handle a, handle b) { return binary("multiply", sparse::multiply, a, b); }, "a", "b");
  bind(module, "sparse_scale", scale, "a", "b", nb::kw_only(), "divides", "host_scalar");
  bind(module, "sparse_sum", sum_over, "tensor", nb::kw_only(), "axis");
  bind(module, "sparse_diagonal", diagonal_of, "tensor", nb::kw_only(), "k");
  bind(module, "sparse_triangle", triangle, "tensor", nb::kw_only(), "k", "upper");
  bind(module, "sparse_index", part_of, "tensor", "subscripts");
}

const Subject subject(bind_sparse_algebra);

}  // namespace
}  // namespace plait::python
