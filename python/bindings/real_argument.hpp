// An argument that is one real number.
#pragma once

#include "call.hpp"
#include "core/message.hpp"

namespace plait::python {

inline double real_of(const Call& call, const char* argument, nb::handle value) {
  const double real = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() == nullptr) return real;
  if (nb::python_error().matches(PyExc_OverflowError)) {
    detail::fail(call.name(), argument, " must fit float64");
  }
  detail::fail<TypeError>(call.name(), argument, " must be one real number, got ",
                          nb::inst_name(value).c_str());
}

}  // namespace plait::python
