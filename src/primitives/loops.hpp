// Parallel loops over elements, written once for both devices.
//
// What a *.portable.cpp file is written with. Such a file is compiled once as C++, into
// detail::cpu, and once as CUDA, into detail::cuda. Both namespaces have:
//
//   for_each(op, count, PLAIT_LAMBDA(int64_t i) { ... });
//   first_fault(op, count, PLAIT_LAMBDA(int64_t i) -> int { ... });
//
// A check returns 0, or a kind of fault from 1 to 127. first_fault waits, and gives the lowest
// kind found and its first place. It may run a check twice for the same i.
#pragma once

#ifdef __CUDACC__
#include "primitives/cuda/loops.cuh"
#define PLAIT_BACKEND cuda
#define PLAIT_LAMBDA [=] __host__ __device__
#else
#include "primitives/cpu/loops.hpp"
#define PLAIT_BACKEND cpu
#define PLAIT_LAMBDA [=]
#endif
