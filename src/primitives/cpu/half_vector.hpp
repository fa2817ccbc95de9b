// Conversions between vectors of floats and of the 16-bit floating types, in a *.simd.cpp file.
#pragma once

#include "core/half.hpp"
#include "primitives/cpu/vector.hpp"

namespace plait::detail::cpu {

using Halves = Vector<uint16_t, vector_bytes / 2>;
using Words = Vector<uint32_t>;

PLAIT_INLINE Words words_of(Vector<float> values) { return reinterpret_cast<Words>(values); }
PLAIT_INLINE Vector<float> floats_of(Words words) { return reinterpret_cast<Vector<float>>(words); }

// The conversions below are those of core/half.hpp, in each lane.

PLAIT_INLINE Vector<float> widened(Halves halves, BFloat16 /*type*/) {
  return floats_of(__builtin_convertvector(halves, Words) << 16);
}

PLAIT_INLINE Halves narrowed(Vector<float> values, BFloat16 /*type*/) {
  const Words word = words_of(values);
  const Words rounded = (word + 0x7FFFU + (word >> 16 & 1U)) >> 16;
  return __builtin_convertvector((word & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FC0U : rounded, Halves);
}

PLAIT_INLINE Vector<float> widened(Halves halves, Float16 /*type*/) {
#ifdef __AVX512F__
  return _mm512_maskz_cvtph_ps(0xFFFF, reinterpret_cast<__m256i>(halves));
#else
  const Words bits = __builtin_convertvector(halves, Words);
  const Words shifted = (bits & 0x7FFFU) << 13;
  const Words finite = words_of(floats_of(shifted) * 0x1p112F);
  const Words magnitude = shifted >= 0x7C00U << 13 ? shifted | 0x7F800000U : finite;
  return floats_of(magnitude | (bits & 0x8000U) << 16);
#endif
}

PLAIT_INLINE Halves narrowed(Vector<float> values, Float16 /*type*/) {
#ifdef __AVX512F__
  return reinterpret_cast<Halves>(_mm512_maskz_cvtps_ph(0xFFFF, values, _MM_FROUND_TO_NEAREST_INT));
#else
  const Words word = words_of(values);
  const Words magnitude = word & 0x7FFFFFFFU;
  const Words subnormal = words_of(floats_of(magnitude) + 0.5F) & 0x7FFU;
  const Words normal = ((magnitude + 0xFFFU + (magnitude >> 13 & 1U)) >> 13) - (112U << 10);
  const Words limited = normal < 0x7C00U ? normal : 0x7C00U;
  const Words number = magnitude < 0x38800000U ? subnormal : limited;
  const Words bits = magnitude > 0x7F800000U ? 0x7E00U : number;
  return __builtin_convertvector(bits | (word >> 16 & 0x8000U), Halves);
#endif
}

}  // namespace plait::detail::cpu
