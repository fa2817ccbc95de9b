// The int16 arithmetic of the CPU's filter. Only *.simd.cpp files include it.
#pragma once

#include "knn/cpu/list.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace plait::detail::neighbors::cpu {

using Words = Vector<int32_t>;
constexpr Rounding rounding{.eta = 0x1p-22, .step = 0.51, .gamma = 0};

/// In each lane, the dot product of two pairs of int16.
PLAIT_INLINE Words multiply_pairs(Words a, Words b) {
#if defined(__AVX512F__)
  return reinterpret_cast<Words>(
      _mm512_madd_epi16(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b)));
#elif defined(__AVX2__)
  return reinterpret_cast<Words>(
      _mm256_madd_epi16(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b)));
#elif defined(__SSE2__)
  return reinterpret_cast<Words>(
      _mm_madd_epi16(reinterpret_cast<__m128i>(a), reinterpret_cast<__m128i>(b)));
#else
  return (a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16);
#endif
}

/// AVX-512 VNNI multiplies pairs and adds them up in one instruction. It gives the same sums, and
/// is too small an extension to merit a build of its own.
constexpr bool may_have_vnni = vector_bytes == 64;

PLAIT_INLINE bool has_vnni() {
#ifdef __AVX512F__
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

template <bool Vnni>
PLAIT_INLINE Words add_pairs(Words sum, Words a, Words b) {
#ifdef __AVX512F__
  if constexpr (Vnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
#endif
  return sum + multiply_pairs(a, b);
}

/// Adds the products of some queries with the vectors of a panel that begin at `column`.
template <bool Vnni, int Queries>
PLAIT_INLINE void multiply_tile(const int32_t* const* queries, const int32_t* column,
                                int64_t columns, Words (&sums)[Queries][tile_vectors]) {
  for (int64_t pair = 0; pair < columns; ++pair, column += panel_size<int32_t>) {
#pragma GCC unroll 6
    for (int q = 0; q < Queries; ++q) {
#pragma GCC unroll 4
      for (int v = 0; v < tile_vectors; ++v) {
        sums[q][v] = add_pairs<Vnni>(sums[q][v], broadcast(queries[q][pair]),
                                     load(column + v * lanes<int32_t>));
      }
    }
  }
}

/// Half of a pair.
using Short [[gnu::may_alias]] = std::int16_t;

/// Rounds a value that fits int16.
template <class T>
PLAIT_INLINE std::int16_t nearest_short(T value) {
  // Adding this leaves the nearest integer in the low bits.
  constexpr T shifter = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
  return static_cast<std::int16_t>(__builtin_bit_cast(IntegerLike<T>, value + shifter));
}

/// Rounds a row to int16, and returns its squared norm. A wild row (see scan.hpp) becomes zeros.
template <class T>
PLAIT_INLINE int32_t round_row(const T* row, const T* frame, int64_t dims, int32_t* pairs) {
  constexpr T limit = max_rounded_norm + 1;
  auto* rounded = reinterpret_cast<Short*>(pairs);
  const T scale = frame[dims];
  pairs[(dims - 1) / 2] = 0;
  int64_t norm = 0;
  for (int64_t axis = 0; axis < dims; ++axis) {
    const T value = (row[axis] - frame[axis]) * scale;
    const T held = __builtin_fabs(value) < limit ? value : limit;  // NaN too
    const std::int16_t integer = nearest_short(held);
    rounded[axis] = integer;
    norm += static_cast<int64_t>(integer * integer);
  }
  if (norm <= max_rounded_norm * max_rounded_norm) return static_cast<int32_t>(norm);
  memset(pairs, 0, ceil_div<int64_t>(dims, 2) * sizeof(int32_t));
  return wild_norm;
}

}  // namespace plait::detail::neighbors::cpu
