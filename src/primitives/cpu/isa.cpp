// Detection of the processor's instruction set.
#include "primitives/cpu/isa.hpp"

#include <algorithm>
#include <atomic>

namespace plait::detail::cpu {
namespace {

std::atomic<Isa> isa_limit = Isa::avx512;

// These are the features that cmake/Sources.cmake turns on.
Isa detect_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? Isa::avx512 : Isa::avx2;
  }
#endif
  return Isa::baseline;
}

}  // namespace

const char* name_of(Isa isa) {
  switch (isa) {
    case Isa::avx512: return "avx512";
    case Isa::avx2: return "avx2";
    default: return "baseline";
  }
}

Isa best_isa() {
  static const Isa best = detect_isa();
  return best;
}

Isa current_isa() { return std::min(best_isa(), isa_limit.load(std::memory_order_relaxed)); }

void limit_isa(Isa limit) { isa_limit = limit; }

}  // namespace plait::detail::cpu
