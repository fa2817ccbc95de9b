// Choosing an instruction set at run time.
//
// A *.simd.cpp file is compiled once for each set, with PLAIT_ISA naming its tag, and instantiates
// its templates for that tag. It must not use standard containers or other inline functions that
// are not PLAIT_INLINE: the linker could hand their AVX-512 copy to a baseline caller.
#pragma once

#include <cstdint>

namespace plait::detail::cpu {

enum class Isa : std::uint8_t { baseline, avx2, avx512 };

struct Baseline {};
struct Avx2 {};
struct Avx512 {};

const char* name_of(Isa isa);

/// The best set that this processor has.
Isa best_isa();
/// The set in use: the best, unless limit_isa lowered it.
Isa current_isa();
/// Caps the instruction set of the whole process, for tests and benchmarks.
void limit_isa(Isa limit);

/// Calls visit(Tag{}) with the tag of the set in use.
template <class Visit>
decltype(auto) visit_isa(const Visit& visit) {
#if defined(__x86_64__) && !defined(PLAIT_NATIVE)  // a native build has one copy (Sources.cmake)
  const Isa isa = current_isa();
  if (isa == Isa::avx512) return visit(Avx512{});
  if (isa == Isa::avx2) return visit(Avx2{});
#endif
  return visit(Baseline{});
}

}  // namespace plait::detail::cpu
