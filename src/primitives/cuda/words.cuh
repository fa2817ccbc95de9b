// Eight floating values as the words that they were loaded in. The compiler would give each 16-bit
// member of a Pack a register of its own, and wait for the load in order to split it.
#pragma once

#include "primitives/cuda/pack.cuh"

namespace plait::detail::cuda {

template <class T>
struct Words {
  using Word = std::conditional_t<sizeof(T) == 2, uint32_t, T>;
  static constexpr int count = 8 * sizeof(T) / sizeof(Word);

  Pack<Word, count> words;

  /// Loads from an address that is aligned to 16 bytes.
  __device__ __forceinline__ static Words at(const void* from) {
    return {load_pack<count>(static_cast<const Word*>(from))};
  }

  /// Value i, as a float if it has 16 bits.
  __device__ __forceinline__ auto operator[](int i) const {
    if constexpr (std::is_same_v<T, BFloat16>) {
      const uint32_t word = words.values[i / 2];
      return __uint_as_float(i % 2 == 0 ? word << 16 : word & 0xFFFF0000U);
    } else if constexpr (std::is_same_v<T, Float16>) {
      float value = 0;
      if (i % 2 == 0) {
        asm("{ .reg .b16 a, b; mov.b32 {a, b}, %1; cvt.f32.f16 %0, a; }"
            : "=f"(value)
            : "r"(words.values[i / 2]));
      } else {
        asm("{ .reg .b16 a, b; mov.b32 {a, b}, %1; cvt.f32.f16 %0, b; }"
            : "=f"(value)
            : "r"(words.values[i / 2]));
      }
      return value;
    } else {
      return words.values[i];
    }
  }
};

}  // namespace plait::detail::cuda
