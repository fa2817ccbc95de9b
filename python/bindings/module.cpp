// The module plait._core: its errors, Ctrl-C, and what it reports about the build and the machine.
#include <chrono>

#include "core/cuda/inventory.hpp"
#include "core/cuda/runtime.hpp"
#include "plait/error.hpp"
#include "primitives/cpu/interrupt.hpp"
#include "primitives/cpu/isa.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

/// Raises each of Plait's exceptions as the Python exception of the same name.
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

/// Python's main thread, the only one that runs signal handlers.
unsigned long main_thread = 0;

/// Lets Python's signal handlers run during a long call. What they raise, as on Ctrl-C, ends it.
void run_signal_handlers() {
  using Clock = std::chrono::steady_clock;
  // Taking the GIL from a busy thread costs 5 ms, so it is done seldom.
  constexpr auto interval = std::chrono::milliseconds(200);
  static Clock::time_point last;
  if (PyThread_get_thread_ident() != main_thread || Clock::now() - last < interval) return;
  const nb::gil_scoped_acquire locked;
  last = Clock::now();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// What `plait doctor` prints: a description of the CUDA build, or None, and one of each GPU.
nb::tuple cuda_inventory() {
  nb::list devices;
#if PLAIT_HAS_CUDA
  for (int device = 0; device < cuda_device_count(); ++device) {
    devices.append(detail::cuda::describe_device(device).c_str());
  }
  return nb::make_tuple(detail::cuda::describe_build().c_str(), devices);
#else
  return nb::make_tuple(nb::none(), devices);
#endif
}

/// Copies an array to a GPU. With download, it lets the command line use a GPU through NumPy alone.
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
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
  cpu::set_interrupt_check(run_signal_handlers);

  module.attr("version") = PLAIT_VERSION;
  module.def("cuda_unavailable_reason", plait::detail::cuda::unavailable_reason);
  module.def("cuda_inventory", cuda_inventory);
  module.def("instruction_set", [] { return cpu::name_of(cpu::current_isa()); });
  module.def("threads", [] { return plait::Context::cpu().threads(); });
  bind(module, "upload", upload, "array", nb::kw_only(), "device");
  bind(module, "download", download, "array");
  for (const Subject::Binder binder : Subject::all()) binder(module);
}
