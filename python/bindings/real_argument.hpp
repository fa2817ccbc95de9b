// An argument that is one real number.
#pragma once

#include "call.hpp"
#include "core/message.hpp"

namespace plait::python {

/// Refuses a tensor whose derivative would be lost if it were read as a number.
inline void expect_constant(const Call& call, const char* argument, nb::handle value) {
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return;
  exchange("expect_constant")(nb::str("{}: {}").format(call.name(), argument), value);
}

inline double real_of(const Call& call, const char* argument, nb::handle value) {
  expect_constant(call, argument, value);
  const double real = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() == nullptr) return real;
  if (nb::python_error().matches(PyExc_OverflowError)) {
    detail::fail(call.name(), argument, " must fit float64");
  }
  detail::fail<TypeError>(call.name(), argument, " must be one real number, got ",
                          nb::inst_name(value).c_str());
}

}  // namespace plait::python
