#include "core/cuda/runtime.hpp"
#include "plait/error.hpp"
#include "primitives/cpu/isa.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ValueError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const MemoryError& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  }
}

// These two let the command line use a GPU with no array library but NumPy.

nb::object upload(nb::handle array, int device) {
  Call call("upload");
  const View source = call.input("array", array);
  const Context context = Context::cuda(device);
  Array copy = Array::copy_of(context, source);
  context.synchronize();
  return export_array(std::move(copy));
}

nb::object download(nb::handle array) {
  Call call("download");
  const View source = call.input("array", array);
  return export_array(call.run([&](const Context& context) { return to_host(context, source); }));
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_core, module) {
  using namespace plait::python;
  namespace cpu = plait::detail::cpu;
  nb::set_leak_warnings(false);  // the cache of array libraries is never freed
  nb::register_exception_translator(translate);
  module.attr("version") = PLAIT_VERSION;
  module.def("cuda_unavailable_reason", plait::detail::cuda::unavailable_reason);
  module.def("instruction_set", [] { return cpu::name_of(cpu::current_isa()); });
  module.def("threads", [] { return plait::Context::cpu().threads(); });
  module.def("upload", upload);
  module.def("download", download);
  for (const Subject::Binder binder : Subject::all()) binder(module);
}
