// Loops over the channels of rows, written once for both devices.
//
// A loop's body gets a row and its `Lanes`, the neighbouring channels that it owns. On a GPU they
// are one 16-byte pack in a thread's registers, or where packs would be misaligned, a pair of
// 16-bit channels or a single channel. On the CPU they are a whole row, up to 256 channels, and the
// compiler vectorises the loops over them.
#pragma once

#include <initializer_list>

#include "primitives/fast_divmod.hpp"
#include "primitives/loops.hpp"

#ifdef __CUDACC__
#include "primitives/cuda/pack.cuh"
#endif

namespace plait::detail::pooling::PLAIT_BACKEND {

#ifdef __CUDACC__

inline constexpr bool on_gpu = true;

template <int Size>
struct Lanes {
  static constexpr int capacity = Size;

  /// Values that were loaded. Small ones stay in whole words until they are used, since unpacking
  /// them would wait for the load before the next one starts.
  template <class T>
  struct Loaded {
    static constexpr int per_word = Size > 1 && sizeof(T) == 2 ? 2 : 1;
    Pack<std::conditional_t<per_word == 1, T, uint32_t>, Size / per_word> words;

    PLAIT_INLINE T operator[](int lane) const {
      if constexpr (per_word == 1) {
        return words.values[lane];
      } else {
        return same_bits<T>(static_cast<uint16_t>(words.values[lane / 2] >> lane % 2 * 16));
      }
    }
  };

  int64_t channels;
  int64_t first;

  PLAIT_INLINE int size() const { return Size; }

  template <class T>
  PLAIT_INLINE Loaded<T> load(const T* array, int64_t row) const {
    return *reinterpret_cast<const Loaded<T>*>(array + row * channels + first);
  }

  template <class T, class ValueOf>
  PLAIT_INLINE void store(T* array, int64_t row, const ValueOf& value_of) const {
    Pack<T, Size> pack;
    PLAIT_UNROLL
    for (int lane = 0; lane < Size; ++lane) pack.values[lane] = value_of(lane);
    *reinterpret_cast<Pack<T, Size>*>(array + row * channels + first) = pack;
  }
};

/// Calls visit(Lanes{}) with the widest lanes that suit packed `arrays` of T, [rows, channels].
template <class T, class Visit>
void visit_lanes(int64_t channels, std::initializer_list<const void*> arrays, const Visit& visit) {
  bool aligned = true;
  for (const void* array : arrays) aligned = aligned && is_pack_aligned(array);
  if (aligned && channels % full_pack<T> == 0) return visit(Lanes<full_pack<T>>{});
  if constexpr (sizeof(T) == 2) {
    if (aligned && channels % 2 == 0) return visit(Lanes<2>{});
  }
  visit(Lanes<1>{});
}

/// The lanes of all rows, numbered row by row. There must be some.
template <class L>
struct Items {
  int64_t packs;
  int64_t count;
  /// It serves where every number is below 2^31.
  FastDivmod divisor;

  Items(int64_t rows, int64_t channels)
      : packs(channels / L::capacity),
        count(rows * packs),
        divisor(count <= INT32_MAX ? packs : 1) {}

  PLAIT_INLINE int64_t row_of(int64_t item) const {
    return count <= INT32_MAX ? divisor.divide(item) : item / packs;
  }
  PLAIT_INLINE L lanes_of(int64_t item, int64_t row) const {
    return {packs * L::capacity, (item - row * packs) * L::capacity};
  }
};

template <class L, class Body>
struct LanesLoop {
  Body body;
  int64_t rows;
  /// Each item stands for the same lanes of 2^row_bits neighbouring rows.
  Items<L> items;
  int row_bits;

  PLAIT_INLINE void operator()(int64_t i) const {
    const int64_t group = items.row_of(i >> row_bits);
    const int64_t row = group << row_bits | (i & ((1 << row_bits) - 1));
    if (row < rows) body(row, items.lanes_of(i >> row_bits, group));
  }
};

/// Calls body(row, lanes) for all the channels of `rows` rows. `terms` is about how many rows one
/// call reads or writes, which sizes the CPU's tasks. With `across_rows`, a warp owns the same
/// lanes of 32 rows, which suits an array whose channels lie far apart.
template <class L, class Body>
void for_each_lanes(const Operation& op, int64_t rows, int64_t channels, int64_t /*terms*/,
                    const Body& body, bool across_rows = false) {
  if (rows == 0 || channels == 0) return;
  const int row_bits = across_rows ? 5 : 0;
  const Items<L> items(ceil_div<int64_t>(rows, 1 << row_bits), channels);
  for_each(op, items.count << row_bits, LanesLoop<L, Body>{body, rows, items, row_bits});
}

#else

inline constexpr bool on_gpu = false;

struct Lanes {
  static constexpr int capacity = 256;

  int64_t channels;
  int64_t first;
  int count;

  PLAIT_INLINE int size() const { return count; }

  template <class T>
  PLAIT_INLINE const T* load(const T* array, int64_t row) const {
    return array + row * channels + first;
  }

  template <class T, class ValueOf>
  PLAIT_INLINE void store(T* array, int64_t row, const ValueOf& value_of) const {
    T* to = array + row * channels + first;
    for (int lane = 0; lane < count; ++lane) to[lane] = value_of(lane);
  }

  template <class T>
  PLAIT_INLINE void prefetch(const T* array, int64_t row) const {
    constexpr int line = 64 / sizeof(T);
    for (int lane = 0; lane < count; lane += line) __builtin_prefetch(load(array, row) + lane);
  }
};

template <class T, class Visit>
void visit_lanes(int64_t, std::initializer_list<const void*>, const Visit& visit) {
  visit(Lanes{});
}

template <class L, class Body>
void for_each_lanes(const Operation& op, int64_t rows, int64_t channels, int64_t terms,
                    const Body& body, bool /*across_rows*/ = false) {
  if (channels == 0) return;
  const int64_t grain = max<int64_t>(8 * loop_grain / channels / max<int64_t>(terms, 1), 1);
  parallel_for(op.threads(), rows, grain, [&](int64_t begin, int64_t end) __attribute__((flatten)) {
    const Body local = body;
    const int64_t width = channels;
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t first = 0; first < width; first += L::capacity) {
        local(row, L{width, first, static_cast<int>(min<int64_t>(width - first, L::capacity))});
      }
    }
  });
}

#endif

/// Calls use(i, key, load(i, key)), in order, for each i in [begin, end) whose key, `find(i)`, is
/// `wanted`. A GPU thread starts `Batch` loads before it waits for the first.
template <int Batch, class Index, class Find, class Wanted, class Load, class Use>
PLAIT_INLINE void gather(Index begin, Index end, const Find& find, const Wanted& wanted,
                         const Load& load, const Use& use) {
  constexpr int batch = on_gpu ? Batch : 1;
  using Key = decltype(find(begin));
  for (Index first = begin; first < end; first += min<Index>(end - first, batch)) {
    const auto count = static_cast<int>(min<Index>(end - first, batch));
    Key keys[batch];
    decltype(load(begin, Key{})) loaded[batch] = {};
    PLAIT_UNROLL
    for (int i = 0; i < batch; ++i) keys[i] = find(first + min(i, count - 1));
    PLAIT_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (i < count && wanted(keys[i])) loaded[i] = load(first + i, keys[i]);
    }
    PLAIT_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (i < count && wanted(keys[i])) use(first + i, keys[i], loaded[i]);
    }
  }
}

}  // namespace plait::detail::pooling::PLAIT_BACKEND
