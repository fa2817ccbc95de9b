// The channels of a row in strips, whose totals stay in registers. It is for *.simd.cpp files.
#pragma once

#include "pooling/accumulator.hpp"

namespace plait::detail::pooling::cpu {

/// Lanes whose number is known when they are compiled.
template <int Size>
struct Strip {
  static constexpr int capacity = Size;

  int64_t channels;
  int64_t first;

  PLAIT_INLINE int size() const { return Size; }

  template <class T>
  PLAIT_INLINE const T* load(const T* array, int64_t row) const {
    return array + row * channels + first;
  }

  template <class T, class ValueOf>
  PLAIT_INLINE void store(T* array, int64_t row, const ValueOf& value_of) const {
    T* __restrict__ to = array + row * channels + first;
    for (int lane = 0; lane < Size; ++lane) to[lane] = value_of(lane);
  }

  template <class T>
  PLAIT_INLINE void prefetch(const T* array, int64_t row) const {
    constexpr int line = 64 / sizeof(T);
    for (int lane = 0; lane < Size; lane += line) __builtin_prefetch(load(array, row) + lane);
  }
};

/// Calls body(lanes) on strips of 256 bytes of totals, and then on any other channels. Sums of
/// float32 also get strips of 128 and 64 bytes. GCC would unroll other loops that are so short, and
/// then fail to vectorise them.
template <class T, bool Sums, class Body>
PLAIT_INLINE void for_each_strip(int64_t channels, const Body& body) {
  constexpr int size = 256 / sizeof(Wide<T>);
  int64_t first = 0;
  for (; first + size <= channels; first += size) body(Strip<size>{channels, first});
  if constexpr (Sums && std::is_same_v<T, float>) {
    if (first + size / 2 <= channels) {
      body(Strip<size / 2>{channels, first});
      first += size / 2;
    }
    if (first + size / 4 <= channels) {
      body(Strip<size / 4>{channels, first});
      first += size / 4;
    }
  }
  if (first < channels) body(Lanes{channels, first, static_cast<int>(channels - first)});
}

}  // namespace plait::detail::pooling::cpu
