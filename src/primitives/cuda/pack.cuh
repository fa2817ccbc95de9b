// Vectorised loads and stores: neighbouring values that a thread moves in one access.
#pragma once

#include "core/half.hpp"

namespace plait::detail::cuda {

/// The bytes in a thread's widest access.
inline constexpr int pack_bytes = 16;

/// The number of values of T in the widest access.
template <class T>
inline constexpr int full_pack = pack_bytes / sizeof(T);

/// `Size` values, aligned so that they move in as few accesses as possible.
template <class T, int Size = full_pack<T>>
struct alignas(Size == 1 ? alignof(T) : min<size_t>(pack_bytes, sizeof(T) * Size)) Pack {
  static constexpr int size = Size;
  T values[Size];
};

PLAIT_INLINE bool is_pack_aligned(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % pack_bytes == 0;
}

template <int Size, class T>
__device__ __forceinline__ Pack<T, Size> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, Size>*>(from);
}

template <int Size, class T>
__device__ __forceinline__ void store_pack(T* to, const Pack<T, Size>& pack) {
  *reinterpret_cast<Pack<T, Size>*>(to) = pack;
}

/// Loads a pack without allocating in the L1 cache. It is for data that is read once, and that the
/// kernel does not write.
template <int Size, class T>
__device__ __forceinline__ Pack<T, Size> stream_pack(const T* from) {
  if constexpr (sizeof(T) * Size != pack_bytes) {
    return load_pack<Size>(from);
  } else {
    uint4 words;
    asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
        : "l"(from));
    return same_bits<Pack<T, Size>>(words);
  }
}

/// Stores a pack to global memory with the evict-first policy, for a result that the kernel does
/// not read again. It also stays one access where the compiler would split a store that ends two
/// branches.
template <int Size, class T>
__device__ __forceinline__ void stream_out(T* to, const Pack<T, Size>& pack) {
  if constexpr (Size > 1 && sizeof(pack) == pack_bytes) {
    __stcs(reinterpret_cast<uint4*>(to), same_bits<uint4>(pack));
  } else {
    store_pack(to, pack);
  }
}

}  // namespace plait::detail::cuda
