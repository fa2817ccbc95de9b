// Candidates, which are (distance, index) pairs, and the bitonic sorting networks that a warp runs
// on them, with one or a few in each lane.
#pragma once

#include "core/cuda/launch.cuh"
#include "knn/algorithms.hpp"
#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::neighbors::cuda {

/// A distance's bits. They order as distances do, with every NaN after infinity.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

__device__ __forceinline__ uint32_t bits_of(float value) { return __float_as_uint(value); }
__device__ __forceinline__ uint64_t bits_of(double value) { return __double_as_longlong(value); }
/// Negated inner products may be negative, so their lists hold keys (knn/products.hpp) in the place
/// of distances. A list's T is then the key's type.
__device__ __forceinline__ uint32_t bits_of(uint32_t key) { return key; }
__device__ __forceinline__ uint64_t bits_of(uint64_t key) { return key; }
__device__ __forceinline__ float value_of(uint32_t bits) { return __uint_as_float(bits); }
__device__ __forceinline__ double value_of(uint64_t bits) {
  return __longlong_as_double(static_cast<long long>(bits));
}

template <class T>
struct alignas(2 * sizeof(T)) Candidate {
  uint32_t index;
  Bits<T> distance;

  static __device__ __forceinline__ Candidate none() {
    if constexpr (std::is_integral_v<T>) {
      return {~0U, ~T{0}};
    } else {
      return {~0U, bits_of(infinity<T>)};
    }
  }

  __device__ __forceinline__ bool operator<(const Candidate& other) const {
    if constexpr (sizeof(T) == 4) {
      return (uint64_t{distance} << 32 | index) < (uint64_t{other.distance} << 32 | other.index);
    } else {
      return comes_before(distance, index, other.distance, other.index);
    }
  }

  __device__ __forceinline__ Candidate in_lane(int lane) const {
    return {__shfl_sync(all_lanes, index, lane), __shfl_sync(all_lanes, distance, lane)};
  }
  __device__ __forceinline__ Candidate across(int mask) const {
    return {__shfl_xor_sync(all_lanes, index, mask), __shfl_xor_sync(all_lanes, distance, mask)};
  }
};

template <class T>
__device__ __forceinline__ Candidate<T> choose(bool first, Candidate<T> a, Candidate<T> b) {
  return {first ? a.index : b.index, first ? a.distance : b.distance};
}

/// A comparator between lanes `mask` apart. The one with `upper_bit` set keeps the later candidate.
template <class T>
__device__ __forceinline__ Candidate<T> exchange(Candidate<T> own, int mask, int upper_bit) {
  const Candidate<T> other = own.across(mask);
  return choose((other < own) != ((lane_id() & upper_bit) != 0), other, own);
}

/// Sorts each run of `Length` lanes, given that it is bitonic.
template <int Length, class T>
__device__ __forceinline__ Candidate<T> merge_lanes(Candidate<T> own) {
#pragma unroll
  for (int step = Length / 2; step > 0; step /= 2) own = exchange(own, step, step);
  return own;
}

template <int Length = warp_size, class T>
__device__ __forceinline__ Candidate<T> sort_lanes(Candidate<T> own) {
  if constexpr (Length > 2) own = sort_lanes<Length / 2>(own);
  return merge_lanes<Length / 2>(exchange(own, Length - 1, Length / 2));
}

/// Puts the earlier of the two first.
template <class T>
__device__ __forceinline__ void order_pair(Candidate<T>& a, Candidate<T>& b) {
  const bool swapped = b < a;
  const Candidate<T> first = choose(swapped, b, a);
  b = choose(swapped, a, b);
  a = first;
}

/// Sorts each run of `Length` among a lane's own candidates, given that it is bitonic.
template <int Length, class T, int Depth>
__device__ __forceinline__ void merge_own(Candidate<T> (&own)[Depth]) {
#pragma unroll
  for (int step = Length / 2; step > 0; step /= 2) {
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      if ((i & step) == 0) order_pair(own[i], own[i + step]);
    }
  }
}

template <int Length, class T, int Depth>
__device__ __forceinline__ void sort_own(Candidate<T> (&own)[Depth]) {
  if constexpr (Length > 2) sort_own<Length / 2>(own);
#pragma unroll
  for (int i = 0; i < Depth; ++i) {
    if ((i & Length / 2) == 0) order_pair(own[i], own[i ^ (Length - 1)]);
  }
  merge_own<Length / 2>(own);
}

/// Sorts `Depth` candidates of each lane. The first lane ends with the first `Depth`, and so on.
template <class T, int Depth>
__device__ __forceinline__ void sort_warp(Candidate<T> (&own)[Depth]) {
  sort_own<Depth>(own);
#pragma unroll 1
  for (int half = 1; half < warp_size; half *= 2) {
    Candidate<T> mirrored[Depth];
#pragma unroll
    for (int i = 0; i < Depth; ++i) mirrored[i] = own[Depth - 1 - i].across(2 * half - 1);
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      own[i] = choose((mirrored[i] < own[i]) != ((lane_id() & half) != 0), mirrored[i], own[i]);
    }
#pragma unroll 1
    for (int step = half / 2; step > 0; step /= 2) {
#pragma unroll
      for (Candidate<T>& candidate : own) candidate = exchange(candidate, step, step);
    }
    merge_own<Depth>(own);
  }
}

}  // namespace plait::detail::neighbors::cuda
