// The masked implicit GEMM of a convolution, with a multistage cp.async main loop.
//
// A block owns one tile of rows and one block of a group's columns; the MMA policy divides those
// among its warps. A step multiplies one chunk of input channels under one of the tile's taps.
// Meanwhile the operands of the next steps are being copied, and so are the gather indices of the
// steps after those.
#pragma once

#include "conv/cuda/implicit_gemm_params.cuh"
#include "conv/cuda/mma_policy.cuh"
#include "conv/tuning.hpp"
#include "primitives/cuda/ptx/pdl.cuh"

namespace plait::detail::conv::cuda {

/// A block's shared memory.
template <class MmaPolicy>
struct ImplicitGemmShared {
  /// How many steps ahead of the multiplication the copies run.
  static constexpr int ahead = MmaPolicy::stages - 1 - MmaPolicy::lag;
  static constexpr int ring = ahead < 2 ? 4 : (ahead < 4 ? 8 : 16);
  static_assert(2 * ahead < ring && MmaPolicy::m == tile_rows);

  char stages[MmaPolicy::stages][MmaPolicy::stage_bytes];
  GatherIndices gather_indices[ring];
  int32_t rows[tile_rows];
  Mbarrier barriers[MmaPolicy::stages];
};

/// A step of the main loop: which of the tile's taps (its slot), which chunk of channels, and which
/// stage of shared memory holds the operands.
template <int Stages>
struct MainloopStep {
  int slot = 0;
  int chunk = 0;
  int stage = 0;
  uint32_t parity = 0;

  __device__ void advance(int chunks) {
    if (++chunk == chunks) {
      chunk = 0;
      ++slot;
    }
    if (++stage == Stages) {
      stage = 0;
      parity ^= 1;
    }
  }
};

template <class MmaPolicy>
__global__ void __launch_bounds__(MmaPolicy::threads, MmaPolicy::blocks)
    implicit_gemm_kernel(const __grid_constant__ ImplicitGemmParams params, int64_t first_tile) {
  using Memory = ImplicitGemmShared<MmaPolicy>;
  using A = typename MmaPolicy::A;
  using B = typename MmaPolicy::B;
  constexpr int a_bytes = MmaPolicy::parts * A::bytes;
  constexpr int b_bytes = MmaPolicy::parts * B::bytes;
  constexpr int index_pieces = sizeof(GatherIndices) / piece_bytes;
  extern __shared__ __align__(1024) char tiled_memory[];
  auto& memory = *reinterpret_cast<Memory*>(tiled_memory);

  const int chunks = params.layout.chunks;
  const ImplicitGemmParams::Work work = params.work_of_block(first_tile);
  const int64_t tile = work.tile;
  const int group = work.group;
  const int column = work.column;
  const char* weights = params.weights_of(group, column, b_bytes);
  const int weight_stride = params.sharing * b_bytes;
  const auto* gather_indices = reinterpret_cast<const char*>(params.tiles.gather_indices_of(tile));

  pdl_wait();
  // The first gather indices are fetched before their count is known, which saves a trip to memory.
  for (int i = thread_id(); i < min(+Memory::ahead, params.tiles.taps) * index_pieces;
       i += MmaPolicy::threads) {
    cp_async(shared_address(memory.gather_indices) + i * piece_bytes,
             gather_indices + i * piece_bytes);
  }
  if (thread_id() < tile_rows / 4) {
    cp_async(shared_address(memory.rows + 4 * thread_id()),
             params.tiles.order + tile * tile_rows + 4 * thread_id());
  }
  cp_async_commit();
  const int count = __shfl_sync(all_lanes, params.tiles.counts[tile], 0);
  if (MmaPolicy::asynchronous && thread_id() < MmaPolicy::stages)
    memory.barriers[thread_id()].initialise(1);
  cp_async_wait<0>();
  publish_tiles<MmaPolicy>();

  MainloopStep<MmaPolicy::stages> next;
  const auto start_next = [&] {
    if (next.slot < count) {
      const GatherIndices& indices = memory.gather_indices[next.slot & (Memory::ring - 1)];
      const uint32_t stage = shared_address(memory.stages[next.stage]);
      const char* weight_tile =
          weights + (int64_t{indices.tap} * chunks + next.chunk) * weight_stride;
      RowGather<A, MmaPolicy::threads, MmaPolicy::parts>::start(
          stage, params.input, group, next.chunk * A::panel_width,
          [&](int row) { return indices.inputs[row]; });
      if constexpr (MmaPolicy::asynchronous) {
        if (thread_id() == 0) {
          memory.barriers[next.stage].arrive_expecting(b_bytes);
          memory.barriers[next.stage].copy(stage + a_bytes, weight_tile, b_bytes);
        }
      } else {
#pragma unroll
        for (int i = 0; i < b_bytes; i += MmaPolicy::threads * piece_bytes) {
          const int byte = i + thread_id() * piece_bytes;
          if (byte >= b_bytes) break;
          if constexpr (MmaPolicy::n < min_width_past_l1) {
            cp_async_cached<piece_bytes>(stage + a_bytes + byte, weight_tile + byte);
          } else {
            cp_async(stage + a_bytes + byte, weight_tile + byte);
          }
        }
      }
      const int later = next.slot + Memory::ahead;
      if (next.chunk == 0 && later < count && thread_id() < index_pieces) {
        const int byte = thread_id() * piece_bytes;
        cp_async(shared_address(memory.gather_indices + (later & (Memory::ring - 1))) + byte,
                 gather_indices + later * int{sizeof(GatherIndices)} + byte);
      }
      next.advance(chunks);
    }
    cp_async_commit();
  };
#pragma unroll 1
  for (int i = 0; i < Memory::ahead; ++i) start_next();

  MmaPolicy policy;
#pragma unroll 1
  for (MainloopStep<MmaPolicy::stages> step; step.slot < count; step.advance(chunks)) {
    const uint32_t slices = memory.gather_indices[step.slot & (Memory::ring - 1)].slices;
    cp_async_wait<Memory::ahead - 1>();
    publish_tiles<MmaPolicy>();
    if constexpr (MmaPolicy::asynchronous) {
      memory.barriers[step.stage].await(step.parity);
      policy.multiply(memory.stages[step.stage], slices);
      start_next();
      policy.settle();
    } else {
      policy.begin_step(memory.stages[step.stage]);
      start_next();
      policy.multiply(memory.stages[step.stage], slices);
    }
  }
  policy.finish();
#pragma unroll
  for (int band = 0; band < MmaPolicy::bands; ++band) {
    write_rows<typename MmaPolicy::Stored>(
        params, policy.sums[band],
        {memory.rows[MmaPolicy::row_of(band, 0)], memory.rows[MmaPolicy::row_of(band, 1)]}, group,
        column * MmaPolicy::n + MmaPolicy::first_column(),
        GlobalResiduals<typename MmaPolicy::Stored>{params});
  }
}

/// Launches the implicit GEMM with this policy.
template <class MmaPolicy>
void launch_tiled(const Operation& op, const PackedGemm& product) {
  const ImplicitGemmOperands operands(op, product, MmaPolicy::n, MmaPolicy::B::panel_width);
  operands.launch_on_tiles(op, implicit_gemm_kernel<MmaPolicy>, MmaPolicy::threads,
                           shared_size<ImplicitGemmShared<MmaPolicy>, MmaPolicy::shared_limit>());
}

}  // namespace plait::detail::conv::cuda
