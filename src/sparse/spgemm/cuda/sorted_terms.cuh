// Adds a batch of SpGEMM's terms, which are sorted by the entries that they add to, in their order.
//
// A thread owns a term, and that of an entry's first term adds them all. A warp takes over a long
// sum, which is a chain of dependent steps, and keeps every load off that chain.
#pragma once

#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/cuda/shuffle.cuh"
#include "sparse/matmul/semirings.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {

struct SortedTerms {
  Integers places;
  const void* a;
  const void* b;
  int count;
  /// The place of a term that adds to no entry.
  int64_t nowhere;

  __device__ bool adds_to(int term, int64_t place) const {
    return term < count && places[term] == place;
  }

  /// Returns the words of a term's place. Unlike a conversion to int64, it need not wait for them.
  __device__ uint2 place_words(int term) const {
    const auto* words = static_cast<const uint32_t*>(places.data);
    return {words[places.wide ? 2 * term : term], words[places.wide ? 2 * term + 1 : term]};
  }
};

/// The terms that a warp has loaded, in shared memory.
template <class T>
struct StagedTerms {
  static constexpr int each = 64 / max<int>(sizeof(T), 8);
  static constexpr int size = each * warp_size;

  alignas(pack_bytes) T a[size];
  alignas(pack_bytes) T b[size];

  /// Adds all of them. Each group is read while the one before it is added.
  template <class SemiringOps>
  __device__ __forceinline__ T add_all(const SemiringOps& ops, T sum) const {
    constexpr int width = 64 / sizeof(T);
    struct alignas(pack_bytes) Group {
      T values[width];
    };
    const auto read = [&](int group, Group(&to)[2]) {
      to[0] = reinterpret_cast<const Group*>(a)[group % (size / width)];
      to[1] = reinterpret_cast<const Group*>(b)[group % (size / width)];
    };
    const auto add = [&](const Group(&from)[2]) {
#pragma unroll
      for (int i = 0; i < width; ++i) sum = ops.step(sum, from[0].values[i], from[1].values[i]);
    };
    Group even[2];
    Group odd[2];
    read(0, even);
#pragma unroll 1
    for (int group = 0; group < size / width; group += 2) {
      read(group + 1, odd);
      add(even);
      read(group + 2, even);
      add(odd);
    }
    return sum;
  }
};

/// A warp adds the terms of one place, from `first` on. Every lane forms the same chain of sums,
/// while the next terms are on their way.
template <class SemiringOps, class T>
__device__ T add_together(const SemiringOps& ops, const SortedTerms& terms, int first,
                          int64_t place, T sum, StagedTerms<T>& staged) {
  constexpr int each = StagedTerms<T>::each;
  constexpr int size = StagedTerms<T>::size;
  T a[each];
  T b[each];
  const uint2 wanted = terms.place_words(first);
  uint2 last{};
  const auto load = [&](int from) {
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int term = min(from + i * warp_size + lane_id(), terms.count - 1);
      a[i] = static_cast<const T*>(terms.a)[term];
      b[i] = static_cast<const T*>(terms.b)[term];
    }
    last = terms.place_words(min(from + size, terms.count) - 1);
  };
  for (load(first);; first += size) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < each; ++i) {
      staged.a[i * warp_size + lane_id()] = a[i];
      staged.b[i * warp_size + lane_id()] = b[i];
    }
    __syncwarp();
    if (last.x != wanted.x || last.y != wanted.y || first + size > terms.count) break;
    load(first + size);
    __syncwarp();  // which keeps the compiler from starting those loads after the sums
    sum = staged.add_all(ops, sum);
  }
  int own = 0;
#pragma unroll
  for (int i = 0; i < each; ++i) own += terms.adds_to(first + i * warp_size + lane_id(), place);
  const int left = __reduce_add_sync(all_lanes, own);
#pragma unroll 8
  for (int i = 0; i < left; ++i) sum = ops.step(sum, staged.a[i], staged.b[i]);
  return sum;
}

/// The lane of a place's first term adds its terms to c. The warp helps if they are many.
template <class SemiringOps, class T>
__device__ __forceinline__ void add_from(const TypedProduct<SemiringOps>& product,
                                         const SortedTerms& terms, int term,
                                         StagedTerms<T>& staged) {
  const int64_t place = term < terms.count ? terms.places[term] : terms.nowhere;
  const bool is_first = place != terms.nowhere && (term == 0 || terms.places[term - 1] != place);
  T sum = is_first ? product.c_data()[place] : product.ops.zero();
  for (int done = 0; is_first && done < warp_size && terms.adds_to(term, place); ++done, ++term) {
    sum = product.ops.step(sum, static_cast<const T*>(terms.a)[term],
                           static_cast<const T*>(terms.b)[term]);
  }
  for (unsigned left = __ballot_sync(all_lanes, is_first && terms.adds_to(term, place)); left != 0;
       left &= left - 1) {
    const int lane = lowest_bit(left);
    const T whole = add_together(product.ops, terms, from_lane(term, lane), from_lane(place, lane),
                                 from_lane(sum, lane), staged);
    if (lane_id() == lane) sum = whole;
  }
  if (is_first) product.c_data()[place] = sum;
}

/// A warp takes this many rounds of 32 terms, and skips those in which no place begins. So the long
/// sums all start early.
inline constexpr int adding_rounds = 8;

template <class SemiringOps>
__global__ void __launch_bounds__(spgemm_block_threads, 2)
    add_sorted_kernel(const __grid_constant__ TypedProduct<SemiringOps> product,
                      const __grid_constant__ SortedTerms terms) {
  __shared__ StagedTerms<typename SemiringOps::Value> staged[spgemm_block_threads / warp_size];
  const auto first = static_cast<int>(global_thread() - lane_id()) * adding_rounds;
  const int own = first + lane_id() * warp_size;
  const bool begins =
      lane_id() < adding_rounds && own < terms.count &&
      (own == 0 || terms.places[own - 1] != terms.places[min(own + warp_size, terms.count) - 1]);
  for (unsigned left = __ballot_sync(all_lanes, begins); left != 0; left &= left - 1) {
    add_from(product, terms, first + lowest_bit(left) * warp_size + lane_id(), staged[warp_id()]);
  }
}

}  // namespace plait::detail::sparse_ops::cuda
