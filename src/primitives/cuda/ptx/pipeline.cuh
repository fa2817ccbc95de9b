// A queue in shared memory between the warps of a block.
#pragma once

#include "primitives/cuda/ptx/async_copy.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::cuda {

/// Slots that are filled and emptied in turn.
template <class Slot, int Count>
struct Pipeline {
  Slot slots[Count];
  Mbarrier filled[Count];
  Mbarrier emptied[Count];

  __device__ void initialise(int producer_threads, int consumer_warps) {
    if (thread_id() >= Count) return;
    filled[thread_id()].initialise(producer_threads);
    emptied[thread_id()].initialise(consumer_warps);
  }
};

/// A thread's place in a ring.
template <class Slot, int Count>
class PipelineState {
 public:
  __device__ explicit PipelineState(Pipeline<Slot, Count>& pipeline) : pipeline_(pipeline) {}

  __device__ __forceinline__ Slot& await_empty() const {
    pipeline_.emptied[index_].await(phase_ + 1);
    return pipeline_.slots[index_];
  }
  __device__ __forceinline__ const Slot& await_full() const {
    filled().await(phase_);
    return pipeline_.slots[index_];
  }
  __device__ __forceinline__ Mbarrier& filled() const { return pipeline_.filled[index_]; }
  /// By no more than a lap.
  __device__ __forceinline__ void advance(int slots = 1) {
    index_ += slots;
    if (index_ < Count) return;
    index_ -= Count;
    ++phase_;
  }
  /// For a whole warp.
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
