// The epilogues of the filter's GEMM: what a warp does with a tile's accumulators in each pass.
//
// A warp owns 16 * Fragments queries from `first` on, and a lane 2 * Fragments of those.
#pragma once

#include "knn/cuda/scores.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::neighbors::cuda {

/// The warps that run an epilogue are the first of their block, and at most this many.
inline constexpr int max_scoring_warps = 8;

/// A lane's accumulators for one tile: [query fragment][group of 8 references][the lane's 2 x 2].
template <int Fragments>
using Accumulators = float[Fragments][8][4];

/// The first pass's epilogue, which keeps the least accumulator of each group of references.
template <int Fragments>
class MinimaFinder {
  static constexpr int rows = 2 * Fragments;

 public:
  using Output = GroupMinima;

  __device__ __forceinline__ MinimaFinder(const GroupMinima& minima, int64_t first)
      : minima_(minima), query_(first + lane_id() / 4) {
    reset();
  }

  /// Returns what a reference adds to its products. A wild one's -infinity becomes infinity, since
  /// its score says nothing about the k-th distance.
  static __device__ __forceinline__ float term(float half_norm) { return fabsf(half_norm); }

  __device__ __forceinline__ void take(const Accumulators<Fragments>& sums, int tile) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        lane_minima_[row][i % 2] =
            fminf(lane_minima_[row][i % 2], sums[row / 2][i / 2][row % 2 * 2 + i % 2]);
      }
    }
    const int run = tile >> minima_.run_shift;
    if ((tile + 1) >> minima_.run_shift == run) return;
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      float* groups = minima_.values + ((query_ + 8 * row) * minima_.runs + run) * run_groups;
      reinterpret_cast<float2*>(groups)[lane_id() % 4] = {lane_minima_[row][0],
                                                          lane_minima_[row][1]};
    }
    reset();
  }

  __device__ __forceinline__ void flush() const {}

 private:
  __device__ __forceinline__ void reset() {
#pragma unroll
    for (auto& row : lane_minima_) row[0] = row[1] = infinity<float>;
  }

  const GroupMinima& minima_;
  int64_t query_;
  float lane_minima_[rows][2];
};

/// The second pass's epilogue, which lists the accumulators below each query's threshold. A lane
/// that has found one leaves its 16 accumulators in shared memory, so that the atomics of 32 such
/// hits overlap.
template <int Fragments>
class Proposer {
  static constexpr int rows = 2 * Fragments;

  struct Hits {
    float2 sums[8][warp_size];
    /// The lane's first reference, and its query within the warp.
    uint2 sources[warp_size];
  };

 public:
  using Output = Proposals;

  __device__ __forceinline__ Proposer(const Proposals& proposals, int64_t first)
      : proposals_(proposals), first_(first) {
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      thresholds_[row] = proposals.thresholds[first + row * 8 + lane_id() / 4];
    }
  }

  static __device__ __forceinline__ float term(float half_norm) { return half_norm; }

  __device__ __forceinline__ void take(const Accumulators<Fragments>& sums, int tile) {
    unsigned found[rows];
    unsigned any = 0;
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      float minimum = sums[row / 2][0][row % 2 * 2];
#pragma unroll
      for (int i = 1; i < 16; ++i)
        minimum = fminf(minimum, sums[row / 2][i / 2][row % 2 * 2 + i % 2]);
      found[row] = __ballot_sync(all_lanes, minimum < thresholds_[row]);
      any |= found[row];
    }
    if (any == 0) return;
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if (found[row] == 0) continue;
      if (waiting_ + __popc(found[row]) > warp_size) flush();
      if (found[row] >> lane_id() & 1) {
        const int slot = waiting_ + __popc(found[row] & lanes_below());
#pragma unroll
        for (int n = 0; n < 8; ++n) {
          hits().sums[n][slot] = {sums[row / 2][n][row % 2 * 2], sums[row / 2][n][row % 2 * 2 + 1]};
        }
        hits().sources[slot] =
            make_uint2(tile * score_tile + lane_id() % 4 * 2, row * 8 + lane_id() / 4);
      }
      waiting_ += __popc(found[row]);
    }
  }

  /// Appends the waiting hits to their queries' proposals, one hit to a lane.
  __device__ __forceinline__ void flush() {
    __syncwarp();
    if (lane_id() < waiting_) {
      const uint2 source = hits().sources[lane_id()];
      const int64_t query = first_ + source.y;
      const float threshold = proposals_.thresholds[query];
      unsigned below = 0;
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        const float2 pair = hits().sums[n][lane_id()];
        below |= (pair.x < threshold ? 1U : 0U) << 2 * n | (pair.y < threshold ? 2U : 0U) << 2 * n;
      }
      int64_t slot = atomicAdd(proposals_.counts + query, __popc(below));
#pragma unroll 1
      for (; below != 0 && slot < proposals_.capacity; below &= below - 1, ++slot) {
        const unsigned i = __ffs(static_cast<int>(below)) - 1;
        const float2 pair = hits().sums[i / 2][lane_id()];
        proposals_.entries[query * proposals_.capacity + slot] = {source.x + i / 2 * 8 + i % 2,
                                                                  i % 2 == 0 ? pair.x : pair.y};
      }
    }
    waiting_ = 0;
    __syncwarp();
  }

 private:
  static __device__ __forceinline__ Hits& hits() {
    __shared__ Hits of_warps[min(block_queries / (16 * Fragments), max_scoring_warps)];
    return of_warps[warp_id()];
  }

  const Proposals& proposals_;
  int64_t first_;
  float thresholds_[rows];
  int waiting_ = 0;
};

/// Adds each reference's half norm to its products.
template <class Epilogue, int Fragments>
__device__ __forceinline__ void add_norms(Accumulators<Fragments>& sums,
                                          const float2 (&half_norms)[score_tile / 2]) {
#pragma unroll
  for (int n = 0; n < 8; ++n) {
    const float2 norms = half_norms[4 * n + lane_id() % 4];
#pragma unroll
    for (auto& fragment : sums) {
#pragma unroll
      for (int i = 0; i < 4; ++i) fragment[n][i] += Epilogue::term(i % 2 == 0 ? norms.x : norms.y);
    }
  }
}

}  // namespace plait::detail::neighbors::cuda
