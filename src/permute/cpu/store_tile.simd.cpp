// The second step of the CPU's tiled transpose: writing a tile's rows out, with streaming
// (non-temporal) stores if the result is large.
#include "permute/cpu/kernels.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace plait::detail::permutation {
namespace {

PLAIT_INLINE void stream_line(char* to, const char* from) {
  for (int at = 0; at < cache_line; at += cpu::vector_bytes) {
    const auto vector = cpu::load(from + at);
#if defined(__AVX512F__)
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + at), reinterpret_cast<__m512i>(vector));
#elif defined(__AVX2__)
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at), reinterpret_cast<__m256i>(vector));
#elif defined(__x86_64__)
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), reinterpret_cast<__m128i>(vector));
#else
    cpu::store(to + at, vector);
#endif
  }
}

/// Whether these bytes can be streamed even where they fill only part of a line.
PLAIT_INLINE bool in_words([[maybe_unused]] const char* to, [[maybe_unused]] int64_t bytes) {
#ifdef __x86_64__
  return (within_line(to) | bytes) % 4 == 0;
#else
  return false;
#endif
}

/// Streams part of a cache line. A cached store would first read the line, which on Zen 4 costs a
/// third of the speed for rows of 1 kB.
PLAIT_INLINE void stream_words(char* to, const char* from, int64_t bytes) {
#ifdef __x86_64__
  if ((within_line(to) | bytes) % 16 == 0) {
    for (int64_t at = 0; at < bytes; at += 16) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
    return;
  }
  for (int64_t at = 0; at < bytes; at += 4) {
    int word = 0;
    memcpy(&word, from + at, 4);
    _mm_stream_si32(reinterpret_cast<int*>(to + at), word);
  }
#else
  memcpy(to, from, bytes);
#endif
}

PLAIT_INLINE void copy_part_of_line(char* to, const char* from, int64_t bytes) {
  if (in_words(to, bytes)) return stream_words(to, from, bytes);
#if defined(__AVX512F__)
  const __mmask64 mask = low_bits(static_cast<int>(bytes));
  _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
#else
  memcpy(to, from, bytes);
#endif
}

}  // namespace

template <class Isa>
void store_tile(const char* buffer, int64_t pitch, char* to, Offsets rows, int64_t bytes,
                bool streaming, Prefetcher& prefetcher) {
  // A row that ends inside a 4-byte word needs a cached store, which reads its line and holds up
  // the stores behind it. So such lines are prefetched this many rows ahead.
  constexpr int64_t rows_ahead = 8;
  Prefetcher ahead = prefetcher;
  for (int64_t row = 0; row < rows.count; ++row) {
    const char* source = buffer + row * pitch;
    char* target = to + rows.values[row];
    if (!streaming) {
      memcpy(target, source, bytes);
      continue;
    }
    if (row + rows_ahead < rows.count) {
      const char* later = to + rows.values[row + rows_ahead];
      if (!in_words(later, 0)) __builtin_prefetch(later, 1);
      if (!in_words(later + bytes, 0)) __builtin_prefetch(later + bytes, 1);
    }
    int64_t done = min((cache_line - within_line(target)) % cache_line, bytes);
    copy_part_of_line(target, source, done);
    for (; done + cache_line <= bytes; done += cache_line) {
      prefetch_next<2>(ahead);
      stream_line(target + done, source + done);
    }
    prefetch_next<2>(ahead);
    prefetch_next<2>(ahead);
    copy_part_of_line(target + done, source + done, bytes - done);
  }
  prefetcher = ahead;
}

template <class Isa>
void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

template void store_tile<cpu::PLAIT_ISA>(const char*, int64_t, char*, Offsets, int64_t, bool,
                                         Prefetcher&);
template void finish_streaming<cpu::PLAIT_ISA>();

}  // namespace plait::detail::permutation
