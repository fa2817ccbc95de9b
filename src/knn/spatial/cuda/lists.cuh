// The top-k lists of the spatial search. A warp shares one query's list, and each lane offers one
// candidate at a time.
#pragma once

#include "knn/cuda/row_list.cuh"
#include "knn/spatial/tree.hpp"

namespace plait::detail::neighbors::cuda {

/// Whether `a` comes before `b`. A float32 pair orders as the float64 with the same bits does.
/// Hopper compares that in one instruction, and off the integer unit that limits this kernel. Many
/// other GPUs are slow at float64, and compare integers.
template <class T>
__device__ __forceinline__ bool before(Candidate<T> a, Candidate<T> b) {
#if __CUDA_ARCH__ == 900
  if constexpr (sizeof(T) == 4) {
    return __hiloint2double(a.distance, a.index) < __hiloint2double(b.distance, b.index);
  }
#endif
  return a < b;
}

/// Adds 1 to `count` if `a` comes before `b`, as one predicated addition, which the compiler does
/// not find by itself.
template <class T>
__device__ __forceinline__ void count_if_before(int& count, Candidate<T> a, Candidate<T> b) {
  asm("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p add.s32 %0, %0, 1; }"
      : "+r"(count)
      : "r"(static_cast<int>(before(a, b))));
}

/// Up to 32 * Depth neighbours in registers. A leaf's candidates enter together: every pair counts
/// the candidates before it, which needs neither shuffles nor a chain of dependent steps.
template <class T, int Depth>
class LaneList {
  static constexpr int size = Depth * warp_size;
  struct alignas(16) Two {
    Candidate<T> pairs[2];
  };

 public:
  struct Storage {
    Two offered[warp_size / 2];
    /// The list, and then the candidates in order.
    Candidate<T> merging[size + warp_size];
  };

  __device__ __forceinline__ LaneList(const SearchProblem& problem, int64_t query, Storage& storage,
                                      Candidate<T> limit)
      : problem_(problem), query_(query), storage_(storage), worst_(limit) {
#pragma unroll
    for (Candidate<T>& entry : own_) entry = limit;
  }

  __device__ __forceinline__ Candidate<T> worst() const { return worst_; }

  /// Takes the first leaf, most of which usually enters.
  __device__ __forceinline__ void start(Candidate<T> candidate, bool better) {
    offer(lane_id(), choose(better, candidate, worst_));
#pragma unroll
    for (int i = 0; i < Depth; ++i) storage_.merging[i * warp_size + lane_id()] = worst_;
    __syncwarp();
    int rank = 0;
#pragma unroll
    for (const Two two : storage_.offered) {
      count_if_before(rank, two.pairs[0], candidate);
      count_if_before(rank, two.pairs[1], candidate);
    }
    if (better) storage_.merging[rank] = candidate;
    __syncwarp();
    own_[0] = storage_.merging[lane_id()];
    worst_ = storage_.merging[last()];
    __syncwarp();
  }

  __device__ __forceinline__ void insert(Candidate<T> candidate, bool better, unsigned mask) {
    const int count = __popc(mask);
    const int earlier = __popc(mask & lanes_below());
    offer(better ? earlier : count + lane_id() - earlier,
          choose(better, candidate, Candidate<T>::none()));
    __syncwarp();
    int places[Depth];
#pragma unroll
    for (int& place : places) place = lane_id();
    int rank = size;
#pragma unroll
    for (int i = 0; i < warp_size / 2; ++i) {
      const Two two = storage_.offered[i];
#pragma unroll
      for (const Candidate<T> other : two.pairs) {
#pragma unroll
        for (int j = 0; j < Depth; ++j) count_if_before(places[j], other, own_[j]);
        count_if_before(rank, other, candidate);
      }
      if (2 * i + 2 >= count) break;
    }
    if (better) storage_.merging[rank] = candidate;
    __syncwarp();

    // The candidates fill, in order, the places that the list's entries leave free.
    int filled = 0;
    uint64_t moved = 0;
#pragma unroll
    for (int j = 0; j < Depth; ++j) {
      moved = moved >> warp_size | uint64_t{1} << places[j];
      const unsigned free = ~__reduce_or_sync(all_lanes, static_cast<unsigned>(moved));
      const int shift = filled + __popc(free & lanes_below());
      const bool is_free = (free >> lane_id() & 1) != 0;
      own_[j] = storage_.merging[is_free ? size + shift : j * warp_size + lane_id() - shift];
      filled += __popc(free);
    }
    __syncwarp();
#pragma unroll
    for (int j = 0; j < Depth; ++j) storage_.merging[j * warp_size + lane_id()] = own_[j];
    __syncwarp();
    worst_ = storage_.merging[last()];
  }

  __device__ __forceinline__ void finish() const {
#pragma unroll
    for (int j = 0; j < Depth; ++j) {
      const int slot = j * warp_size + lane_id();
      const T distance = own_[j].index == no_index ? infinity<T> : value_of(own_[j].distance);
      if (slot <= last()) problem_.write(query_, slot, distance, own_[j].index);
    }
    __syncwarp();
  }

 private:
  __device__ __forceinline__ int last() const { return static_cast<int>(problem_.k) - 1; }
  __device__ __forceinline__ void offer(int place, Candidate<T> candidate) {
    reinterpret_cast<Candidate<T>*>(storage_.offered)[place] = candidate;
  }

  const SearchProblem& problem_;
  int64_t query_;
  Storage& storage_;
  /// A copy of the first part of `merging`.
  Candidate<T> own_[Depth];
  Candidate<T> worst_;
};

/// A list of any number of neighbours, kept in the result.
template <class T, bool Buffered>
struct LongList : OfferedList<T, Buffered> {
  using OfferedList<T, Buffered>::OfferedList;

  __device__ __forceinline__ void start(Candidate<T> candidate, bool better) {
    insert(candidate, better, all_lanes);
  }
  __device__ __forceinline__ void insert(Candidate<T> candidate, bool better, unsigned /*mask*/) {
    this->offer(choose(better, candidate, Candidate<T>::none()));
  }
};

}  // namespace plait::detail::neighbors::cuda
