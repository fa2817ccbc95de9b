// How each subject (convolution, kNN and so on) adds its functions to the module plait._core.
// plait/_core.pyi gives their types. The package's wrappers hold the defaults and documentation.
#pragma once

#include "call.hpp"

namespace plait::python {

/// A named argument that takes any object, None too, so that `Call` can word the error.
inline auto argument(const char* name) { return nb::arg(name).none(); }
inline nb::kw_only argument(nb::kw_only marker) { return marker; }

/// Adds a function to a module, or a method to a class. `names` are those of its parameters, in
/// order. Callers must pass by name the ones that follow nb::kw_only().
template <class Scope, class Function, class... Names>
void bind(Scope& scope, const char* name, Function function, Names... names) {
  scope.def(name, function, argument(names)...);
}

/// Registers a file's functions. Each file defines one: `const Subject subject(bind_things);`.
struct Subject {
  using Binder = void (*)(nb::module_& module);
  explicit Subject(Binder binder) { all().push_back(binder); }

  static std::vector<Binder>& all() {
    static std::vector<Binder> binders;
    return binders;
  }
};

}  // namespace plait::python
