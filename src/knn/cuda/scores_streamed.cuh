// The filter's GEMM by wgmma for rows that are too wide for registers. For any target but sm_90a
// the kernel is empty.
//
// A block owns 128 queries, and takes the references a bundle at a time. One thread streams both
// operands through a ring buffer in shared memory, a few steps to a stage. Each of two warpgroups
// multiplies 64 queries, and while one runs its epilogue the other has the tensor cores. Two blocks
// form a cluster, in which each fetches half of the references for both.
#pragma once

#include "core/cuda/launch.cuh"
#include "knn/cuda/score_epilogues.cuh"
#include "primitives/cuda/ptx/cluster.cuh"
#include "primitives/cuda/ptx/pipeline.cuh"
#include "primitives/cuda/ptx/wgmma.cuh"

namespace plait::detail::neighbors::cuda {

struct StreamedStage {
  static constexpr int steps = 4;
  static constexpr int tiles = bundle_tiles;
  static constexpr int query_tiles = bundle_tiles / 2;
  /// One step of one tile.
  using Step = uint4[4 * warp_size];

  Step references[steps][tiles];
  Step queries[steps][query_tiles];
  /// They come with the tiles' last steps.
  float2 half_norms[tiles][score_tile / 2];
};

inline constexpr int streamed_stages = 4;
inline constexpr int streamed_queries = StreamedStage::query_tiles * score_tile;
inline constexpr int streamed_threads = 3 * 128;

using StreamedRing = Pipeline<StreamedStage, streamed_stages>;
using StreamedState = PipelineState<StreamedStage, streamed_stages>;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// Streams the tiles [first, end). A copy takes the thread about 50 ns, so they are few and long.
/// A lone block of queries reads the references `once`, and keeps them from flushing the cache.
__device__ __forceinline__ void stream_operands(const ScoreOperands& operands, int first, int end,
                                                int cluster, bool once, StreamedRing& ring) {
  using Stage = StreamedStage;
  constexpr int reference_bytes = Stage::tiles * sizeof(Stage::Step);
  constexpr int query_bytes = Stage::query_tiles * sizeof(Stage::Step);
  const char* references = static_cast<const char*>(operands.references) +
                           int64_t{first / Stage::tiles} * operands.steps * reference_bytes;
  const char* const queries = static_cast<const char*>(operands.queries) +
                              int64_t{blockIdx.x} * operands.steps * query_bytes;
  StreamedState state(ring);
  for (int64_t tile = first; tile < end; tile += Stage::tiles) {
    for (int base = 0; base < operands.steps; base += Stage::steps, state.advance()) {
      const int count = min(+Stage::steps, operands.steps - base);
      const bool last = base + count == operands.steps;
      const uint32_t bytes = count * reference_bytes;
      Stage& stage = state.await_empty();
      Mbarrier& filled = state.filled();
      filled.arrive_expecting(bytes + count * query_bytes + (last ? sizeof stage.half_norms : 0));
      const uint32_t to = shared_address(stage.references);
      if (cluster > 1) {
        const uint32_t own = blockIdx.x % 2 * bytes / 2;
        multicast(filled, to + own, references + own, bytes / 2, 3);
      } else if (once) {
        copy_once(filled, to, references, bytes);
      } else {
        filled.copy(to, references, bytes);
      }
      references += bytes;
      filled.copy(shared_address(stage.queries), queries + base * query_bytes, count * query_bytes);
      if (last) {
        filled.copy(shared_address(stage.half_norms), operands.half_norms + tile * score_tile,
                    sizeof stage.half_norms);
      }
    }
  }
}

/// Returns the descriptor of a step, whose unswizzled 8 x 8 matrices lie 128 bytes apart along the
/// columns and 256 along the rows.
__device__ __forceinline__ uint64_t step_descriptor(const void* step) {
  return uint64_t{256 >> 4} << 32 | (128 >> 4 << 16 | (shared_address(step) & 0x3FFFF) >> 4);
}

template <class Epilogue>
__device__ __forceinline__ void multiply_operands(int steps, int first, int end, int cluster,
                                                  Epilogue& epilogue, StreamedRing& ring) {
  using Stage = StreamedStage;
  const int warpgroup = __shfl_sync(all_lanes, warp_id() / 4, 0);
  const auto release = [&](int slot) {
    __syncwarp();
    if (lane_id() < cluster) arrive_in_block(ring.emptied[slot], lane_id());
  };
  StreamedState state(ring);
  for (int group = first; group < end; group += Stage::tiles) {
    float sums[1][Stage::tiles * 32] = {};
    pin(sums);
    int held = 0;
    for (int base = 0; base < steps; base += Stage::steps, state.advance()) {
      const int count = min(+Stage::steps, steps - base);
      const Stage& stage = state.await_full();
      uint64_t queries = step_descriptor(stage.queries[0][warpgroup]);
      uint64_t references = step_descriptor(stage.references);
      const auto multiply_step = [&] {
        wgmma_fence();
        wgmma<Float16, false>(sums[0], queries, references);
        wgmma_commit();
        queries += sizeof stage.queries[0] / piece_bytes;
        references += sizeof stage.references[0] / piece_bytes;
      };
      multiply_step();
      wgmma_wait<1>();
      if (base > 0) release(held);
#pragma unroll 1
      for (int step = 1; step < count; ++step) multiply_step();
      held = static_cast<int>(&stage - ring.slots);
    }
    wgmma_wait<0>();
    pin(sums);
#pragma unroll
    for (int i = 0; i < Stage::tiles; ++i) {
      Accumulators<1> tile;
#pragma unroll
      for (int j = 0; j < 32; ++j) tile[0][j / 4][j % 4] = sums[0][i * 32 + j];
      add_norms<Epilogue>(tile, ring.slots[held].half_norms[i]);
      if (i == Stage::tiles - 1) release(held);
      if (group + i < end) epilogue.take(tile, group + i);
    }
  }
  epilogue.flush();
}

#endif

template <class Epilogue>
__global__ void __launch_bounds__(streamed_threads, 1)
    score_streamed_kernel(const __grid_constant__ ScoreOperands operands, Sweep sweep, int cluster,
                          const __grid_constant__ typename Epilogue::Output output) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(128) char ring_memory[];
  auto& ring = *reinterpret_cast<StreamedRing*>(ring_memory);
  const int first = static_cast<int>(blockIdx.y) * sweep.tiles;
  const int end = min(first + sweep.tiles, sweep.end);
  ring.initialise(1, max_scoring_warps * cluster);
  fence_proxy_async();
  cluster_sync();
  if (__shfl_sync(all_lanes, warp_id(), 0) < max_scoring_warps) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    Epilogue epilogue(output, int64_t{blockIdx.x} * streamed_queries + warp_id() * 16);
    multiply_operands(operands.steps, first, end, cluster, epilogue, ring);
    cluster_sync();  // a block must not end while the other may still signal it
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    if (thread_id() == max_scoring_warps * warp_size) {
      stream_operands(operands, first, end, cluster, sweep.end == operands.tiles, ring);
    }
    __syncwarp();
    cluster_sync();
  }
#endif
}

template <class Epilogue>
void score_streamed(const Operation& op, const ScoreOperands& operands, int64_t runs, int run_shift,
                    const typename Epilogue::Output& output) {
  static_assert(2 * streamed_queries == block_queries);
  const int cluster = operands.query_count > streamed_queries ? 2 : 1;
  const int64_t blocks =
      ceil_div<int64_t>(operands.query_count, cluster * streamed_queries) * cluster;
  const int64_t tiles = runs << run_shift;
  const int shift = max(run_shift, bit_length(bundle_tiles) - 1);
  Sweep sweep = plan_sweep(ceil_div(tiles, int64_t{1} << shift), shift, blocks,
                           limits_of(op.device()).multiprocessors);
  sweep.end = static_cast<int>(tiles);
  cudaLaunchAttribute pairs{};
  pairs.id = cudaLaunchAttributeClusterDimension;
  pairs.val.clusterDim = {static_cast<unsigned>(cluster), 1, 1};
  const Grid grid{.blocks = blocks,
                  .threads = streamed_threads,
                  .shared_bytes = shared_size<StreamedRing, hopper_shared_bytes>(),
                  .layers = ceil_div(sweep.end, sweep.tiles)};
  launch_with(&pairs, op, score_streamed_kernel<Epilogue>, grid, operands, sweep, cluster, output);
}

}  // namespace plait::detail::neighbors::cuda
