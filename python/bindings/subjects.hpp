// Each subject adds its functions to the module. The package's wrappers pass every argument by
// position, and hold the signatures, defaults and documentation.
#pragma once

#include "call.hpp"

namespace plait::python {

/// Adds a function whose handles take any object, None too.
template <class Result, class... Parameters>
void bind(nb::module_& module, const char* name, Result (*function)(Parameters...)) {
  module.def(name, function, ((void)sizeof(Parameters), nb::arg().none())...);
}

/// A file adds its functions by defining one of these: `const Subject subject(bind_things);`.
struct Subject {
  using Binder = void (*)(nb::module_& module);
  explicit Subject(Binder binder) { all().push_back(binder); }

  static std::vector<Binder>& all() {
    static std::vector<Binder> binders;
    return binders;
  }
};

}  // namespace plait::python
