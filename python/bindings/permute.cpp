#include <nanobind/stl/string.h>

#include <algorithm>
#include <cctype>

#include "permute/operator_names.hpp"
#include "permute_arguments.hpp"
#include "real_argument.hpp"

namespace plait::python {

using detail::fail;

namespace {

/// Empty for anything but a string that UTF-8 can hold.
std::string text_of(nb::handle value) {
  std::string text;
  nb::try_cast(value, text);
  return text;
}

}  // namespace

UnaryOp operator_of(const Call& call, nb::handle name) {
  if (const auto op = detail::operator_named(text_of(name))) return *op;
  std::string names;
  for (int number = 0; number <= UINT8_MAX; ++number) {
    const char* known = detail::operator_name(static_cast<UnaryOp>(number));
    if (known != nullptr) names.append(known).append(", ");
  }
  fail(call.name(), "op must be one of ", names, "got ", nb::repr(name).c_str());
}

std::complex<double> alpha_of(const Call& call, nb::handle value) {
  expect_constant(call, "alpha", value);
  if (!nb::isinstance<nb::str>(value)) {  // complex() would parse it
    auto* const complex = reinterpret_cast<PyObject*>(&PyComplex_Type);
    const nb::object alpha = nb::steal(PyObject_CallFunctionObjArgs(complex, value.ptr(), nullptr));
    if (alpha.is_valid()) {
      return {PyComplex_RealAsDouble(alpha.ptr()), PyComplex_ImagAsDouble(alpha.ptr())};
    }
    if (nb::python_error().matches(PyExc_OverflowError)) {
      fail(call.name(), "alpha must fit float64");
    }
  }
  fail<TypeError>(call.name(), "alpha must be a number, got ", nb::inst_name(value).c_str());
}

Dims integers_of(const Call& call, const char* argument, nb::handle values) {
  if (!nb::isinstance<nb::tuple>(values) && !nb::isinstance<nb::list>(values)) {
    return call.integers(argument, values);
  }
  if (nb::len(values) > Dims::max_rank) {
    fail(call.name(), argument, " must have at most ", Dims::max_rank, " entries, got ",
         nb::len(values));
  }
  Dims dims;
  for (const nb::handle value : values) {
    int64_t plain = 0;
    dims.push_back(nb::try_cast(value, plain, false) ? plain : call.integer(argument, value));
  }
  return dims;
}

namespace {

/// Integers, or text such as "nchw->nhwc".
Dims axes_of(const Call& call, nb::handle axes, int rank) {
  if (!nb::isinstance<nb::str>(axes)) return integers_of(call, "axes", axes);
  std::string text = text_of(axes);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const auto labels = [&](std::string_view part) {
    const auto is_label = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
    if (arrow == std::string::npos || part.size() > Dims::max_rank ||
        !std::ranges::all_of(part, is_label)) {
      fail(call.name(), "axes must be integers, or letters such as 'nchw->nhwc', got ",
           nb::repr(axes).c_str());
    }
    Dims dims;
    for (const char letter : part) dims.push_back(letter);
    return dims;
  };
  const Dims mode_a = labels(text.substr(0, arrow));
  const Dims mode_b = labels(text.substr(arrow + 2));
  if (mode_a.size() != rank) {
    fail(call.name(), "axes must name each of the ", rank, " axes of a, got ",
         nb::repr(axes).c_str());
  }
  return detail::axes_of_modes(call.name(), mode_a, mode_b, true);
}

nb::object permute(nb::handle a, nb::handle axes, nb::handle alpha, nb::handle op, nb::handle dtype,
                   nb::handle out) {
  Call call("permute");
  const View input = call.input("a", a);
  const Dims order = axes_of(call, axes, input.rank());
  const PermuteOptions options{alpha_of(call, alpha), operator_of(call, op),
                               call.dtype("dtype", dtype)};
  if (out.is_none()) {
    return call.output(call.run(
        [&](const Context& context) { return plait::permute(context, input, order, options); }));
  }
  const View output = call.writable("out", out);
  call.run([&](const Context& context) { plait::permute(context, input, order, output, options); });
  call.wrote(out);
  return nb::borrow(out);
}

const Subject subject([](nb::module_& module) { bind(module, "permute", permute); });

}  // namespace
}  // namespace plait::python
