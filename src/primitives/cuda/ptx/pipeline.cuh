// A producer-consumer pipeline between the warps of a block: a circular buffer in shared memory,
// guarded by mbarriers.
#pragma once

#include "primitives/cuda/ptx/async_copy.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::cuda {

/// The `Count` stages of the buffer, each with a "full" and an "empty" barrier.
template <class Slot, int Count>
struct Pipeline {
  Slot slots[Count];
  Mbarrier filled[Count];
  Mbarrier emptied[Count];

  /// Sets up the barriers. The block calls it, and must synchronise before using them.
  __device__ void initialise(int producer_threads, int consumer_warps) {
    if (thread_id() >= Count) return;
    filled[thread_id()].initialise(producer_threads);
    emptied[thread_id()].initialise(consumer_warps);
  }
};

/// A thread's position in a Pipeline: its current stage, and the phase of that stage's barriers.
template <class Slot, int Count>
class PipelineState {
 public:
  __device__ explicit PipelineState(Pipeline<Slot, Count>& pipeline) : pipeline_(pipeline) {}

  /// For a producer: waits until the consumers have released the current stage, and returns it.
  __device__ __forceinline__ Slot& await_empty() const {
    pipeline_.emptied[index_].await(phase_ + 1);
    return pipeline_.slots[index_];
  }
  /// For a consumer: waits until the producers have filled the current stage, and returns it.
  __device__ __forceinline__ const Slot& await_full() const {
    filled().await(phase_);
    return pipeline_.slots[index_];
  }
  /// The barrier at which producers arrive when they have filled the current stage.
  __device__ __forceinline__ Mbarrier& filled() const { return pipeline_.filled[index_]; }
  /// The barrier at which consumers arrive when they have used it.
  __device__ __forceinline__ Mbarrier& emptied() const { return pipeline_.emptied[index_]; }
  /// Moves on by `slots` stages, which is at most `Count`.
  __device__ __forceinline__ void advance(int slots = 1) {
    index_ += slots;
    if (index_ < Count) return;
    index_ -= Count;
    ++phase_;
  }
  /// Hands the current stage back to the producers, and moves on. A whole warp calls it.
  __device__ __forceinline__ void release() {
    __syncwarp();
    if (lane_id() == 0) pipeline_.emptied[index_].arrive();
    advance();
  }

 private:
  Pipeline<Slot, Count>& pipeline_;
  int index_ = 0;
  uint32_t phase_ = 0;
};

}  // namespace plait::detail::cuda
