// The vector type of a *.simd.cpp file. Its width is that of the file's instruction set.
#pragma once

#include <cstring>

#include "core/portable.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace plait::detail::cpu {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

template <class T, int Bytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes)]] = T;
};

template <class T, int Bytes = vector_bytes>
using Vector = typename VectorOf<T, Bytes>::Type;

template <class T>
constexpr int lanes = vector_bytes / sizeof(T);

template <class T>
PLAIT_INLINE Vector<T> load(const T* from) {
  Vector<T> vector;
  memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class T>
PLAIT_INLINE void store(T* to, Vector<T> vector) {
  memcpy(to, &vector, sizeof vector);
}

template <class T>
PLAIT_INLINE Vector<T> broadcast(T value) {
  return Vector<T>{} + value;
}

/// The lanes of `a` and then `b`, numbered from 0, in the order that `Lane` lists them.
template <int... Lane, class V>
PLAIT_INLINE V shuffle(V a, V b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, Lane...);
#else  // GCC 11 takes the numbers as a vector of integers, which is the type of a comparison.
  return __builtin_shuffle(a, b, decltype(a == b){Lane...});
#endif
}

/// Whether multiply_add is fused, and so rounds once.
constexpr bool has_fma = vector_bytes > 16;

/// a * b + c in each lane.
template <class T>
PLAIT_INLINE Vector<T> multiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) {
    return _mm512_fmadd_ps(a, b, c);
  } else {
    return _mm512_fmadd_pd(a, b, c);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {
    return _mm256_fmadd_ps(a, b, c);
  } else {
    return _mm256_fmadd_pd(a, b, c);
  }
#else
  return a * b + c;
#endif
}

/// How many lanes are at most `limit`, for int32 and int64.
template <class T>
PLAIT_INLINE int count_at_most(Vector<T> values, T limit) {
#if defined(__AVX512F__)
  const auto a = reinterpret_cast<__m512i>(values);
  const auto b = reinterpret_cast<__m512i>(broadcast(limit));
  return __builtin_popcount(sizeof(T) == 4 ? _mm512_cmple_epi32_mask(a, b)
                                           : _mm512_cmple_epi64_mask(a, b));
#elif defined(__AVX2__)
  const int above = _mm256_movemask_epi8(reinterpret_cast<__m256i>(values > limit));
  return lanes<T> - static_cast<int>(__builtin_popcount(above) / sizeof(T));
#else
  const Vector<T> above = values > limit;
  T count = lanes<T>;
  for (int lane = 0; lane < lanes<T>; ++lane) count += above[lane];
  return static_cast<int>(count);
#endif
}

/// Whether `look_up` takes one to three instructions. Otherwise it would go through memory, and is
/// not offered.
template <class T>
constexpr bool has_look_up = lanes<T> >= 8;

/// Lane i gets entry index[i] of the table whose halves are `low` and `high`.
template <class T>
PLAIT_INLINE Vector<T> look_up(Vector<T> low, Vector<T> high, Vector<T> index);

#ifdef __AVX2__
template <class T>
PLAIT_INLINE Vector<T> look_up(Vector<T> low, Vector<T> high, Vector<T> index) {
  static_assert(has_look_up<T>);
#if defined(__AVX512F__)
  const auto a = reinterpret_cast<__m512i>(low);
  const auto b = reinterpret_cast<__m512i>(high);
  const auto i = reinterpret_cast<__m512i>(index);
  return reinterpret_cast<Vector<T>>(sizeof(T) == 4 ? _mm512_permutex2var_epi32(a, i, b)
                                                    : _mm512_permutex2var_epi64(a, i, b));
#else
  const auto i = reinterpret_cast<__m256i>(index);
  const __m256 a = _mm256_permutevar8x32_ps(reinterpret_cast<__m256>(low), i);
  const __m256 b = _mm256_permutevar8x32_ps(reinterpret_cast<__m256>(high), i);
  return reinterpret_cast<Vector<T>>(_mm256_blendv_ps(a, b, reinterpret_cast<__m256>(index << 28)));
#endif
}
#endif

}  // namespace plait::detail::cpu
