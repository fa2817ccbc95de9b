// How many CPU threads a call gets, and where they may run.
//
// Plait links no OpenMP runtime. If the process has one, such as PyTorch's, Plait follows its
// settings, so that one limit serves both.
#pragma once

#include <sched.h>

#include <optional>

namespace plait::detail {

/// Whether an OpenMP runtime is loaded. Once true, it stays true.
bool has_openmp();

/// The threads of a call that names no number: the OpenMP runtime's setting for this thread, or
/// else `threads_without_openmp()`.
int default_threads();

/// The first number in OMP_NUM_THREADS, or else the cores in the process's affinity mask.
/// Both are read once.
int threads_without_openmp();

/// The cores of all of OpenMP's places, if its runtime binds threads (OMP_PROC_BIND). Such a
/// runtime pins the main thread to one place, which a new thread would otherwise inherit.
std::optional<cpu_set_t> openmp_cores();

}  // namespace plait::detail
