// A few neighbouring elements that one thread moves and sums together.
#pragma once

#include "primitives/cuda/warp.cuh"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/cuda/tuning.hpp"
#include "sparse/matmul/semirings.hpp"

namespace plait::detail::cuda {

inline constexpr int pack_bytes = 16;

template <class T>
inline constexpr int full_pack = pack_bytes / sizeof(T);

template <class T, int Size>
struct alignas(Size == 1 ? alignof(T) : lesser<size_t>(pack_bytes, sizeof(T) * Size)) Pack {
  T items[Size];
};

inline bool is_pack_aligned(const void* data) {
  return reinterpret_cast<uintptr_t>(data) % pack_bytes == 0;
}

/// Whether the rows of b and c are made of full packs.
template <class Ring>
bool has_packed_columns(const Typed<Ring>& product) {
  return product.columns % full_pack<typename Ring::Value> == 0 && is_pack_aligned(product.b) &&
         is_pack_aligned(product.c);
}

/// A plain pointer, unless `Index` is void.
template <class Index>
__device__ __forceinline__ auto typed_indices(IndexArray indices) {
  if constexpr (std::is_void_v<Index>) {
    return indices;
  } else {
    return static_cast<const Index*>(indices.data);
  }
}

template <int Size, class T>
__device__ __forceinline__ Pack<T, Size> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, Size>*>(from);
}

template <int Size, class T>
__device__ __forceinline__ void store_pack(T* to, const Pack<T, Size>& pack) {
  *reinterpret_cast<Pack<T, Size>*>(to) = pack;
}

/// For data that is read once. It leaves the L1 cache to b.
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

template <int Size, class Ring>
__device__ __forceinline__ auto zero_pack(const Ring& ring) {
  Pack<typename Ring::Value, Size> pack;
#pragma unroll
  for (auto& item : pack.items) item = ring.zero();
  return pack;
}

template <class Ring, class T, int Size>
__device__ __forceinline__ void step_pack(const Ring& ring, Pack<T, Size>& sums, T a,
                                          const Pack<T, Size>& b) {
#pragma unroll
  for (int i = 0; i < Size; ++i) sums.items[i] = ring.step(sums.items[i], a, b.items[i]);
}

template <class Ring, class T, int Size>
__device__ __forceinline__ void finish_pack(const Typed<Ring>& product, int64_t place,
                                            Pack<T, Size> sums) {
  if (product.reads_c()) {
    const Pack<T, Size> old = load_pack<Size>(product.c_data() + place);
#pragma unroll
    for (int i = 0; i < Size; ++i) sums.items[i] = product.updated(sums.items[i], old.items[i]);
  } else {
#pragma unroll
    for (T& sum : sums.items) sum = product.fresh(sum);
  }
  store_pack(product.c_data() + place, sums);
}

}  // namespace plait::detail::cuda
