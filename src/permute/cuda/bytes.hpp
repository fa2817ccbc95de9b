// Moves bytes between registers: funnel shifts, byte permutes and the realignment of a chunk.
#pragma once

#include "core/half.hpp"
#include "permute/cuda/indexing.hpp"

namespace plait::detail::permutation {

/// A funnel shift: returns the four bytes from byte `shift` % 4 of `low` on, continued in `high`.
PLAIT_INLINE uint32_t funnel(uint32_t low, uint32_t high, uint32_t shift) {
#ifdef __CUDA_ARCH__
  uint32_t word;
  asm("prmt.b32.f4e %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(shift));
  return word;
#else
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> shift % 4 * 8);
#endif
}

/// A byte permute: each nibble of `choice` picks one of the eight bytes of `low` and `high`.
PLAIT_INLINE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t choice) {
  uint32_t word = 0;
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(choice));
#else
  for (int i = 0; i < 4; ++i) {
    word |= ((uint64_t{high} << 32 | low) >> 8 * (choice >> 4 * i & 7) & 0xFF) << 8 * i;
  }
#endif
  return word;
}

using Chunk = Group<uint32_t, chunk / 4>;

/// Returns the chunk that begins at byte `offset` % 16 of `low`, and continues in `high`. The
/// offset is a multiple of `Size`.
template <int Size>
PLAIT_INLINE Chunk realigned(const Chunk& low, const Chunk& high, uint32_t offset) {
  uint32_t words[8];
  PLAIT_UNROLL
  for (int j = 0; j < 4; ++j) {
    words[j] = low.elements[j];
    words[j + 4] = high.elements[j];
  }
  PLAIT_UNROLL
  for (int j = 0; j < 6; ++j) words[j] = (offset & 8) != 0 ? words[j + 2] : words[j];
  PLAIT_UNROLL
  for (int j = 0; j < 5; ++j) words[j] = Size < 8 && (offset & 4) != 0 ? words[j + 1] : words[j];
  Chunk result;
  PLAIT_UNROLL
  for (int j = 0; j < 4; ++j) {
    result.elements[j] = Size < 4 ? funnel(words[j], words[j + 1], offset) : words[j];
  }
  return result;
}

/// Maps a chunk of elements to others of the same size, and stores them.
template <class From, class To, class Map>
PLAIT_INLINE void store_chunk(char* target, const Chunk& words, const Map& map) {
  constexpr int width = chunk / sizeof(To);
  // The compiler would take narrow elements apart, only to put them together again.
  if constexpr (std::is_same_v<Map, Unchanged>) {
    at<Chunk>(target) = words;
  } else {
    at<Group<To, width>>(target) = map(same_bits<Group<From, width>>(words));
  }
}

}  // namespace plait::detail::permutation
