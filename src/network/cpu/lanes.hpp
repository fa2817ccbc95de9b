// Moves neighbouring channels of any floating type to and from one vector, in a *.simd.cpp file.
#pragma once

#include "primitives/cpu/half_vector.hpp"

namespace plait::detail::network::cpu {

using detail::cpu::Halves;
using detail::cpu::lanes;
using detail::cpu::narrowed;
using detail::cpu::Vector;
using detail::cpu::vector_bytes;
using detail::cpu::widened;

/// The type in which values of type T are computed.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 8, double, float>;

/// The first `count` elements, and zeros after them.
template <class V, class T>
PLAIT_INLINE V load_some(const T* from, int count) {
  V vector{};
  if (count * sizeof(T) == sizeof(V)) {
    memcpy(&vector, from, sizeof vector);
    return vector;
  }
#ifdef __AVX512F__
  const __m512i bytes = _mm512_maskz_loadu_epi8((uint64_t{1} << count * sizeof(T)) - 1, from);
  memcpy(&vector, &bytes, sizeof vector);
  return vector;
#else
  V partial{};  // apart from the whole vector, which can then stay in a register
  memcpy(&partial, from, count * sizeof(T));
  return partial;
#endif
}

template <class T, class V>
PLAIT_INLINE void store_some(T* to, int count, V vector) {
  void* place = to;
  if (count * sizeof(T) == sizeof(V)) {
    memcpy(place, &vector, sizeof vector);
    return;
  }
#ifdef __AVX512F__
  const uint64_t mask = (uint64_t{1} << count * sizeof(T)) - 1;
  if constexpr (sizeof(V) == 64) {
    _mm512_mask_storeu_epi8(place, mask, reinterpret_cast<__m512i>(vector));
  } else {
    _mm256_mask_storeu_epi8(place, static_cast<uint32_t>(mask), reinterpret_cast<__m256i>(vector));
  }
#else
  const V partial = vector;
  memcpy(place, &partial, count * sizeof(T));
#endif
}

/// Loads `count` channels, which are at most a vector's lanes.
template <class T>
PLAIT_INLINE Vector<Wide<T>> load_lanes(const T* from, int count) {
  if constexpr (sizeof(T) == 2) {
    return widened(load_some<Halves>(from, count), T{});
  } else {
    return load_some<Vector<T>>(from, count);
  }
}

template <class T>
PLAIT_INLINE void store_lanes(T* to, int count, Vector<Wide<T>> values) {
  if constexpr (sizeof(T) == 2) {
    store_some(to, count, narrowed(values, T{}));
  } else {
    store_some(to, count, values);
  }
}

}  // namespace plait::detail::network::cpu
