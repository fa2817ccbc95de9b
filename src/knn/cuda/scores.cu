// The filter's GEMM by mma.sync, for any GPU and any number of dimensions, and the choice between
// it and the wgmma kernels.
//
// A block's four warps each own 64 queries, whose fragments they read through L1. They share a run
// of reference tiles, which streams through shared memory. An epilogue consumes the scores in
// registers, so the matrix is never stored.
#include "core/cuda/launch.cuh"
#include "core/cuda/target.hpp"
#include "knn/cuda/scores_streamed.cuh"
#include "knn/cuda/scores_wgmma.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int score_warps = block_queries / score_tile;
constexpr int threads = score_warps * warp_size;
/// The 16-byte pieces of one step of a tile.
constexpr int step_pieces = 4 * warp_size;
constexpr int stage_steps = 8;
constexpr int stages = 3;

struct Stage {
  uint4 fragments[stage_steps][4][warp_size];
  float2 half_norms[score_tile / 2];
};

template <class Epilogue>
__global__ void __launch_bounds__(threads, 2)
    score_kernel(const ScoreOperands operands, Sweep sweep,
                 const __grid_constant__ typename Epilogue::Output output) {
  extern __shared__ Stage ring[];
  const int steps = operands.steps;
  const int first = static_cast<int>(blockIdx.y) * sweep.tiles;
  const int end = min(first + sweep.tiles, sweep.end);

  int fetch_tile = first;
  int fetch_step = 0;
  const auto* source = static_cast<const uint4*>(operands.references) +
                       int64_t{first} * steps * step_pieces + thread_id();
  const auto fetch = [&](int slot) {
    if (fetch_tile < end) {
      const int count = min(stage_steps, steps - fetch_step);
#pragma unroll
      for (int i = 0; i < stage_steps; ++i) {
        uint4* to = &ring[slot].fragments[i][warp_id()][lane_id()];
        if (i < count) cp_async(shared_address(to), source + i * step_pieces);
      }
      if (thread_id() < score_tile / 4) {
        const float* norms = operands.half_norms + int64_t{fetch_tile} * score_tile;
        cp_async(shared_address(ring[slot].half_norms + 2 * thread_id()), norms + 4 * thread_id());
      }
      source += count * step_pieces;
      fetch_step = fetch_step + count == steps ? 0 : fetch_step + count;
      fetch_tile += fetch_step == 0 ? 1 : 0;
    }
    cp_async_commit();
  };
  for (int slot = 0; slot < stages - 1; ++slot) fetch(slot);

  const auto* queries = static_cast<const uint4*>(operands.queries) +
                        (int64_t{blockIdx.x} * score_warps + warp_id()) * steps * step_pieces +
                        lane_id();
  uint4 ahead[4];
#pragma unroll
  for (int m = 0; m < 4; ++m) ahead[m] = __ldg(queries + m * warp_size);
  Epilogue epilogue(output, (int64_t{blockIdx.x} * score_warps + warp_id()) * score_tile);

  int slot = stages - 1;
  const auto advance = [&] {
    cp_async_wait<stages - 2>();
    __syncthreads();
    fetch(slot);
    slot = slot + 1 == stages ? 0 : slot + 1;
  };
  for (int tile = first; tile < end; ++tile) {
    Accumulators<4> sums = {};
    for (int base = 0; base < steps; base += stage_steps) {
      advance();
      const int count = min(stage_steps, steps - base);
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
          uint32_t b[4];
          ldmatrix<false>(b, shared_address(&ring[slot].fragments[step][pair][lane_id()]));
#pragma unroll
          for (int m = 0; m < 4; ++m) {
            const uint32_t a[4] = {own[m].x, own[m].y, own[m].z, own[m].w};
            mma<Float16>(sums[m][2 * pair], a, b[0], b[1]);
            mma<Float16>(sums[m][2 * pair + 1], a, b[2], b[3]);
          }
        }
      }
    }
    add_norms<Epilogue>(sums, ring[slot].half_norms);
    epilogue.take(sums, tile);
  }
  epilogue.flush();
}

template <class Output>
struct ScoreKernel {
  void (*function)(ScoreOperands, Sweep, Output);
  int threads;
  size_t shared_bytes;
  int blocks_per_multiprocessor;
};

template <class Epilogue, int Steps = 1>
ScoreKernel<typename Epilogue::Output> score_wgmma_kernel_for(int steps) {
  if constexpr (Steps < max_resident_steps) {
    if (steps > Steps) return score_wgmma_kernel_for<Epilogue, Steps / 2 * 2 + 2>(steps);
  }
  return {score_wgmma_kernel<Epilogue, Steps>, resident_threads,
          shared_size<RingSlot<Steps>[ring_slots], hopper_shared_bytes>(), resident_blocks<Steps>};
}

template <template <int> class Epilogue>
ScoreKernel<typename Epilogue<4>::Output> choose_kernel(const Operation& op, int steps) {
  if (steps <= max_resident_steps && has_wgmma(op))
    return score_wgmma_kernel_for<Epilogue<2>>(steps);
  return {score_kernel<Epilogue<4>>, threads, shared_size<Stage[stages]>(), 2};
}

template <template <int> class Epilogue>
void score(const Operation& op, const ScoreOperands& operands, int64_t runs, int run_shift,
           const typename Epilogue<4>::Output& output) {
  if (streams_queries(op, operands.steps)) {
    return score_streamed<Epilogue<1>>(op, operands, runs, run_shift, output);
  }
  const auto kernel = choose_kernel<Epilogue>(op, operands.steps);
  cudaFuncAttributes attributes{};
  check(op.name(), cudaFuncGetAttributes(&attributes, kernel.function));
  const int64_t blocks = ceil_div<int64_t>(operands.query_count, block_queries);
  const Sweep sweep =
      plan_sweep(runs, run_shift, blocks,
                 limits_of(op.device())
                     .resident_blocks(kernel.blocks_per_multiprocessor,
                                      kernel.shared_bytes + attributes.sharedSizeBytes));
  const Grid grid{.blocks = blocks,
                  .threads = kernel.threads,
                  .shared_bytes = kernel.shared_bytes,
                  .layers = ceil_div(sweep.end, sweep.tiles)};
  launch(op, kernel.function, grid, operands, sweep, output);
}

}  // namespace

bool streams_queries(const Operation& op, int steps) {
  return steps > max_resident_steps && has_wgmma(op);
}

void find_minima(const Operation& op, const ScoreOperands& operands, const GroupMinima& minima) {
  score<MinimaFinder>(op, operands, minima.runs, minima.run_shift, minima);
}

void propose(const Operation& op, const ScoreOperands& operands, const Proposals& proposals) {
  score<Proposer>(op, operands, operands.tiles, 0, proposals);
}

}  // namespace plait::detail::neighbors::cuda
