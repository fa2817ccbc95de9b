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

  __device__ void initialise(int fillers, int emptying_warps) {
    if (thread_id() >= Count) return;
    filled[thread_id()].initialise(fillers);
    emptied[thread_id()].initialise(emptying_warps);
  }
};

/// A thread's place in a ring.
template <class Slot, int Count>
class PipelineState {
 public:
  __device__ explicit PipelineState(Pipeline<Slot, Count>& ring) : ring_(ring) {}

  __device__ __forceinline__ Slot& await_empty() const {
    ring_.emptied[index_].await(lap_ + 1);
    return ring_.slots[index_];
  }
  __device__ __forceinline__ const Slot& await_full() const {
    filled().await(lap_);
    return ring_.slots[index_];
  }
  __device__ __forceinline__ Mbarrier& filled() const { return ring_.filled[index_]; }
  /// By no more than a lap.
  __device__ __forceinline__ void advance(int slots = 1) {
    index_ += slots;
    if (index_ < Count) return;
    index_ -= Count;
    ++lap_;
  }
  /// For a whole warp.
  __device__ __forceinline__ void release() {
    __syncwarp();
    if (lane_id() == 0) ring_.emptied[index_].arrive();
    advance();
  }

 private:
  Pipeline<Slot, Count>& ring_;
  int index_ = 0;
  uint32_t lap_ = 0;
};

}  // namespace plait::detail::cuda
