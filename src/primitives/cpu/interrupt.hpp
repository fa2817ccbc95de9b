// A hook with which the host program, such as Python on Ctrl-C, can stop long work on the CPU.
#pragma once

namespace plait::detail::cpu {

/// Installs the hook. The thread that made a call runs `check` before each of its parallel tasks,
/// so it must be cheap. If it throws, the other threads finish their current tasks, and the call
/// throws that exception. Set it before any call.
void set_interrupt_check(void (*check)());

}  // namespace plait::detail::cpu
