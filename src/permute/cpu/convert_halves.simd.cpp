// The CPU's conversions of adjacent elements between float32 and the 16-bit floating types.
#include "permute/cpu/kernels.hpp"
#include "primitives/cpu/half_vector.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::permutation {

template <class Isa, class Half>
void widen_halves(const Half* from, float* to, int count) {
  int i = 0;
  for (cpu::Halves halves; i + cpu::lanes<float> <= count; i += cpu::lanes<float>) {
    memcpy(&halves, from + i, sizeof halves);
    cpu::store(to + i, cpu::widened(halves, Half{}));
  }
  for (; i < count; ++i) to[i] = from[i];
}

template <class Isa, class Half>
void narrow_to_halves(float factor, const float* from, Half* to, int count) {
  int i = 0;
  for (; i + cpu::lanes<float> <= count; i += cpu::lanes<float>) {
    const cpu::Halves halves = cpu::narrowed(factor * cpu::load(from + i), Half{});
    memcpy(static_cast<void*>(to + i), &halves, sizeof halves);
  }
  for (; i < count; ++i) to[i] = Half(factor * from[i]);
}

template void widen_halves<cpu::PLAIT_ISA>(const Float16*, float*, int);
template void widen_halves<cpu::PLAIT_ISA>(const BFloat16*, float*, int);
template void narrow_to_halves<cpu::PLAIT_ISA>(float, const float*, Float16*, int);
template void narrow_to_halves<cpu::PLAIT_ISA>(float, const float*, BFloat16*, int);

}  // namespace plait::detail::permutation
