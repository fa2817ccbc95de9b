// Sums over packs, for threads that own a few adjacent elements of c.
#pragma once

#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/warp.cuh"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/semirings.hpp"
#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {

/// Whether the rows of b and c are made of full packs.
template <class SemiringOps>
bool has_packed_columns(const TypedProduct<SemiringOps>& product) {
  return product.columns % full_pack<typename SemiringOps::Value> == 0 &&
         is_pack_aligned(product.b) && is_pack_aligned(product.c);
}

/// Returns the indices as a plain pointer to `Index`, or unchanged if `Index` is void.
template <class Index>
__device__ __forceinline__ auto typed_indices(IndexArray indices) {
  if constexpr (std::is_void_v<Index>) {
    return indices;
  } else {
    return static_cast<const Index*>(indices.data);
  }
}

template <int Size, class SemiringOps>
__device__ __forceinline__ auto zero_pack(const SemiringOps& ops) {
  Pack<typename SemiringOps::Value, Size> pack;
#pragma unroll
  for (auto& item : pack.values) item = ops.zero();
  return pack;
}

template <class SemiringOps, class T, int Size>
__device__ __forceinline__ void step_pack(const SemiringOps& ops, Pack<T, Size>& sums, T a,
                                          const Pack<T, Size>& b) {
#pragma unroll
  for (int i = 0; i < Size; ++i) sums.values[i] = ops.step(sums.values[i], a, b.values[i]);
}

/// Writes a pack of sums to c, with alpha and beta applied.
template <class SemiringOps, class T, int Size>
__device__ __forceinline__ void finish_pack(const TypedProduct<SemiringOps>& product, int64_t place,
                                            Pack<T, Size> sums) {
  if (product.reads_c) {
    const Pack<T, Size> old = load_pack<Size>(product.c_data() + place);
#pragma unroll
    for (int i = 0; i < Size; ++i) sums.values[i] = product.updated(sums.values[i], old.values[i]);
  } else {
#pragma unroll
    for (T& sum : sums.values) sum = product.fresh(sum);
  }
  stream_out(product.c_data() + place, sums);
}

}  // namespace plait::detail::sparse_ops::cuda
