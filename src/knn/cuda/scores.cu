// A block's four warps each own 64 queries, whose fragments they read through L1. They share a run
// of reference tiles, which streams through shared memory. No score is ever stored.
#include <cuda_pipeline_primitives.h>

#include "core/cuda/launch.cuh"
#include "knn/cuda/scores.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::cuda {
namespace {

constexpr int threads = score_warps * warp_size;
/// The 16-byte pieces of one step of a tile.
constexpr int step_pieces = 4 * warp_size;
constexpr int stage_steps = 8;
constexpr int stages = 3;
/// A lane holds accumulators of this many queries.
constexpr int lane_rows = 8;

struct Stage {
  uint4 fragments[stage_steps][4][warp_size];
  float2 half_norms[score_tile / 2];
};

/// [query fragment][reference fragment][row and column of the lane's 2 x 2]
using Accumulators = float[4][8][4];

__device__ __forceinline__ void multiply_add(float (&c)[4], const uint4& a, uint32_t b0,
                                             uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

__device__ __forceinline__ int64_t query_of(int row) {
  return (int64_t{blockIdx.x} * score_warps + warp_id()) * score_tile + row * 8 + lane_id() / 4;
}

struct Minima {
  float* minima;

  struct State {
    float least[lane_rows][2];
  };

  static __device__ __forceinline__ float initial(float half_norm) { return fabsf(half_norm); }

  __device__ __forceinline__ void begin(State& state) const {
#pragma unroll
    for (auto& row : state.least) row[0] = row[1] = infinity<float>;
  }
  __device__ __forceinline__ void take(State& state, const Accumulators& sums, int /*tile*/) const {
#pragma unroll
    for (int row = 0; row < lane_rows; ++row) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        float& least = state.least[row][i % 2];
        least = fminf(least, sums[row / 2][i / 2][row % 2 * 2 + i % 2]);
      }
    }
  }
  __device__ __forceinline__ void end(const State& state) const {
#pragma unroll
    for (int row = 0; row < lane_rows; ++row) {
      float* groups = minima + (query_of(row) * gridDim.y + blockIdx.y) * block_groups;
      reinterpret_cast<float2*>(groups)[lane_id() % 4] = {state.least[row][0], state.least[row][1]};
    }
  }
};

/// A warp's lanes that have found a proposal leave their 16 accumulators here, so that the atomics
/// of 32 of them wait together.
struct Hits {
  float2 sums[8][warp_size];
  /// The lane's first reference, and its query within the warp.
  uint2 sources[warp_size];
};

struct Proposer {
  Proposals proposals;

  struct State {
    float thresholds[lane_rows];
    int waiting;
  };

  static __device__ __forceinline__ float initial(float half_norm) { return half_norm; }
  static __device__ __forceinline__ Hits& hits() {
    __shared__ Hits of_warps[score_warps];
    return of_warps[warp_id()];
  }

  __device__ __forceinline__ void begin(State& state) const {
    state.waiting = 0;
#pragma unroll
    for (int row = 0; row < lane_rows; ++row) {
      state.thresholds[row] = proposals.thresholds[query_of(row)];
    }
  }

  __device__ __forceinline__ void take(State& state, const Accumulators& sums, int tile) const {
    unsigned found[lane_rows];
#pragma unroll
    for (int row = 0; row < lane_rows; ++row) {
      float least = sums[row / 2][0][row % 2 * 2];
#pragma unroll
      for (int i = 1; i < 16; ++i) least = fminf(least, sums[row / 2][i / 2][row % 2 * 2 + i % 2]);
      found[row] = __ballot_sync(all_lanes, least < state.thresholds[row]);
    }
#pragma unroll
    for (int row = 0; row < lane_rows; ++row) {
      if (found[row] == 0) continue;
      if (state.waiting + __popc(found[row]) > warp_size) end(state);
      if (found[row] >> lane_id() & 1) {
        const int slot = state.waiting + __popc(found[row] & lanes_below());
#pragma unroll
        for (int n = 0; n < 8; ++n) {
          hits().sums[n][slot] = {sums[row / 2][n][row % 2 * 2], sums[row / 2][n][row % 2 * 2 + 1]};
        }
        hits().sources[slot] =
            make_uint2(tile * score_tile + lane_id() % 4 * 2, row * 8 + lane_id() / 4);
      }
      state.waiting += __popc(found[row]);
    }
  }

  /// Files the waiting hits, one to a lane.
  __device__ __forceinline__ void end(State& state) const {
    __syncwarp();
    if (lane_id() < state.waiting) {
      const uint2 source = hits().sources[lane_id()];
      const int64_t query = query_of(0) - lane_id() / 4 + source.y;
      const float threshold = proposals.thresholds[query];
      unsigned below = 0;
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        const float2 pair = hits().sums[n][lane_id()];
        below |= (pair.x < threshold ? 1U : 0U) << 2 * n | (pair.y < threshold ? 2U : 0U) << 2 * n;
      }
      int64_t slot = atomicAdd(proposals.counts + query, __popc(below));
#pragma unroll 1
      for (; below != 0 && slot < proposals.capacity; below &= below - 1, ++slot) {
        const unsigned i = __ffs(static_cast<int>(below)) - 1;
        const float sum = (&hits().sums[i / 2][lane_id()].x)[i % 2];
        proposals.entries[query * proposals.capacity + slot] = {source.x + i / 2 * 8 + i % 2, sum};
      }
    }
    state.waiting = 0;
    __syncwarp();
  }
};

template <class Consumer>
__global__ void __launch_bounds__(threads, 2)
    score_kernel(const ScoreOperands operands, int sweep_tiles, const Consumer consumer) {
  extern __shared__ Stage ring[];
  const int steps = operands.steps;
  const int first = static_cast<int>(blockIdx.y) * sweep_tiles;
  const int end = lesser(first + sweep_tiles, static_cast<int>(operands.tiles));

  int fetch_tile = first;
  int fetch_step = 0;
  const auto* source = static_cast<const uint4*>(operands.references) +
                       int64_t{first} * steps * step_pieces + thread_id();
  const auto fetch = [&](int slot) {
    if (fetch_tile < end) {
      const int count = lesser(stage_steps, steps - fetch_step);
#pragma unroll
      for (int i = 0; i < stage_steps; ++i) {
        uint4* to = &ring[slot].fragments[i][warp_id()][lane_id()];
        if (i < count) __pipeline_memcpy_async(to, source + i * step_pieces, 16);
      }
      if (thread_id() < score_tile / 4) {
        const float* norms = operands.half_norms + int64_t{fetch_tile} * score_tile;
        __pipeline_memcpy_async(ring[slot].half_norms + 2 * thread_id(), norms + 4 * thread_id(),
                                16);
      }
      source += count * step_pieces;
      fetch_step = fetch_step + count == steps ? 0 : fetch_step + count;
      fetch_tile += fetch_step == 0 ? 1 : 0;
    }
    __pipeline_commit();
  };
  for (int slot = 0; slot < stages - 1; ++slot) fetch(slot);

  const auto* queries = static_cast<const uint4*>(operands.queries) +
                        (int64_t{blockIdx.x} * score_warps + warp_id()) * steps * step_pieces +
                        lane_id();
  uint4 ahead[4];
#pragma unroll
  for (int m = 0; m < 4; ++m) ahead[m] = __ldg(queries + m * warp_size);
  typename Consumer::State state;
  consumer.begin(state);

  int slot = stages - 1;
  const auto advance = [&] {
    __pipeline_wait_prior(stages - 2);
    __syncthreads();
    fetch(slot);
    slot = slot + 1 == stages ? 0 : slot + 1;
  };
  for (int tile = first; tile < end; ++tile) {
    advance();
    Accumulators sums;
#pragma unroll
    for (int n = 0; n < 8; ++n) {
      const float2 norms = ring[slot].half_norms[4 * n + lane_id() % 4];
#pragma unroll
      for (auto& fragment : sums) {
        fragment[n][0] = fragment[n][2] = Consumer::initial(norms.x);
        fragment[n][1] = fragment[n][3] = Consumer::initial(norms.y);
      }
    }
    for (int base = 0; base < steps; base += stage_steps) {
      if (base > 0) advance();
      const int count = lesser(stage_steps, steps - base);
#pragma unroll 2
      for (int step = 0; step < count; ++step) {
        const int next = base + step + 1 == steps ? 0 : base + step + 1;
        uint4 own[4];
#pragma unroll
        for (int m = 0; m < 4; ++m) {
          own[m] = ahead[m];
          ahead[m] = __ldg(queries + next * step_pieces + m * warp_size);
        }
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
          const uint4 b = ring[slot].fragments[step][pair][lane_id()];
#pragma unroll
          for (int m = 0; m < 4; ++m) {
            multiply_add(sums[m][2 * pair], own[m], b.x, b.y);
            multiply_add(sums[m][2 * pair + 1], own[m], b.z, b.w);
          }
        }
      }
    }
    consumer.take(state, sums, tile);
  }
  consumer.end(state);
}

template <class Consumer>
void score(const Operation& op, const ScoreOperands& operands, Sweep sweep,
           const Consumer& consumer) {
  const Grid grid{.blocks = operands.query_count / block_queries,
                  .threads = threads,
                  .shared_bytes = stages * sizeof(Stage),
                  .layers = sweep.blocks};
  allow_all_shared_memory(op, reinterpret_cast<const void*>(score_kernel<Consumer>));
  launch(op, score_kernel<Consumer>, grid, operands, static_cast<int>(sweep.tiles), consumer);
}

}  // namespace

void find_minima(const Operation& op, const ScoreOperands& operands, Sweep sweep, float* minima) {
  score(op, operands, sweep, Minima{minima});
}

void propose(const Operation& op, const ScoreOperands& operands, Sweep sweep,
             const Proposals& proposals) {
  score(op, operands, sweep, Proposer{proposals});
}

}  // namespace plait::detail::cuda
