// The comparison of a model's attributes, which each call of a compiled model makes. A network has
// thousands of them, and Python's own loop would take longer than the rest of its host's work.
#include "subjects.hpp"

namespace plait::python {
namespace {

/// Whether a list of dicts and lists is unchanged. `seen` has, for each of those in turn, its
/// values and then the container itself. They are compared by identity.
bool holds_same(const nb::list& containers, const nb::list& seen) {
  const auto count = static_cast<Py_ssize_t>(seen.size());
  Py_ssize_t next = 0;
  const auto is_next = [&](PyObject* member) {
    if (next == count) return false;
    return PyList_GetItem(seen.ptr(), next++) == member;
  };
  for (Py_ssize_t i = 0, size = PyList_Size(containers.ptr()); i < size; ++i) {
    const nb::handle held = PyList_GetItem(containers.ptr(), i);
    if (!held.is_valid()) throw nb::python_error();
    if (PyDict_CheckExact(held.ptr())) {
      PyObject* value = nullptr;
      for (Py_ssize_t place = 0; PyDict_Next(held.ptr(), &place, nullptr, &value) != 0;) {
        if (!is_next(value)) return false;
      }
    } else if (nb::len(held) > 0) {  // an OrderedDict keeps its order apart from its table
      const nb::object values = PyDict_Check(held.ptr()) ? held.attr("values")() : nb::borrow(held);
      for (const nb::handle value : values) {
        if (!is_next(value.ptr())) return false;
      }
    }
    if (!is_next(held.ptr())) return false;
  }
  return true;
}

void bind_snapshot(nb::module_& module) {
  bind(module, "holds_same", holds_same, "containers", "seen");
}

const Subject subject(bind_snapshot);

}  // namespace
}  // namespace plait::python
