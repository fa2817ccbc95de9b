// Warp shuffles of values of any size.
#pragma once

#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::sparse_ops::cuda {

/// Shuffles a value of any size, a word at a time.
template <class T, class Shuffle>
__device__ __forceinline__ T shuffle_words(T value, const Shuffle& shuffle) {
  auto words = same_bits<Pack<uint32_t, sizeof(T) / 4>>(value);
#pragma unroll
  for (uint32_t& word : words.values) word = shuffle(word);
  return same_bits<T>(words);
}

template <class T>
__device__ __forceinline__ T from_below(T value, int distance) {
  return shuffle_words(value,
                       [=](uint32_t word) { return __shfl_up_sync(all_lanes, word, distance); });
}

template <class T>
__device__ __forceinline__ T from_lane(T value, int lane) {
  return shuffle_words(value, [=](uint32_t word) { return __shfl_sync(all_lanes, word, lane); });
}

}  // namespace plait::detail::sparse_ops::cuda
