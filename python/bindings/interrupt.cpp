// Ctrl-C during a call: Python's signal handlers get to run, and what they raise ends the call.
#include "primitives/cpu/interrupt.hpp"

#include <chrono>

#include "subjects.hpp"

namespace plait::python {
namespace {

// Only this thread runs signal handlers.
unsigned long main_thread = 0;

void run_signal_handlers() {
  using Clock = std::chrono::steady_clock;
  // Taking the GIL from a busy thread costs 5 ms.
  constexpr auto interval = std::chrono::milliseconds(200);
  static Clock::time_point last;
  if (PyThread_get_thread_ident() != main_thread || Clock::now() - last < interval) return;
  const nb::gil_scoped_acquire locked;
  last = Clock::now();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_interrupt(nb::module_&) {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
  detail::cpu::set_interrupt_check(run_signal_handlers);
}

const Subject subject(bind_interrupt);

}  // namespace
}  // namespace plait::python
