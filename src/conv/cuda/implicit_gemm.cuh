// The masked implicit matrix product. A block owns one tile of rows and one block of a group's
// columns. A step multiplies one chunk of input channels under one of the tile's taps, while the
// copies of the next steps, and of the records that the steps after those need, are under way.
#pragma once

#include "conv/cuda/mma_policy.cuh"
#include "conv/cuda/implicit_gemm_params.cuh"
#include "primitives/cuda/ptx/pdl.cuh"

namespace plait::detail::cuda {

template <class Engine>
struct GatherMemory {
  /// Steps whose copies are under way.
  static constexpr int ahead = Engine::stages - 1 - Engine::lag;
  static constexpr int ring = ahead < 2 ? 4 : 8;
  static_assert(2 * ahead < ring && Engine::m == tile_rows);

  char stages[Engine::stages][Engine::stage_bytes];
  TapRecord records[ring];
  int32_t rows[tile_rows];
  CopyBarrier barriers[Engine::stages];
};

/// A step: which record, which chunk of channels, and which stage holds it.
template <int Stages>
struct GatherStep {
  int record = 0;
  int chunk = 0;
  int stage = 0;
  uint32_t parity = 0;

  __device__ void advance(int chunks) {
    if (++chunk == chunks) {
      chunk = 0;
      ++record;
    }
    if (++stage == Stages) {
      stage = 0;
      parity ^= 1;
    }
  }
};

template <class Engine>
__global__ void __launch_bounds__(Engine::threads, Engine::blocks)
    gather_kernel(const __grid_constant__ GatherJob job, int64_t first_tile) {
  using Memory = GatherMemory<Engine>;
  using A = typename Engine::A;
  using B = typename Engine::B;
  constexpr int a_bytes = Engine::parts * A::bytes;
  constexpr int b_bytes = Engine::parts * B::bytes;
  constexpr int record_pieces = sizeof(TapRecord) / piece_bytes;
  extern __shared__ __align__(1024) char tiled_memory[];
  auto& memory = *reinterpret_cast<Memory*>(tiled_memory);

  const int chunks = job.images.chunks;
  const uint32_t blocks = job.channels.groups * job.images.columns;
  const int64_t tile = first_tile + blockIdx.x / blocks;
  const auto block = static_cast<int>(blockIdx.x % blocks);
  const int group = block / job.images.columns;
  const char* weights = job.weights + int64_t{block} * job.tiles.taps * chunks * b_bytes;
  const auto* records = reinterpret_cast<const char*>(job.tiles.records_of(tile));

  wait_for_leader();
  // The first records are fetched before their count is known, which saves a trip to memory.
  for (int i = thread_id(); i < lesser(+Memory::ahead, job.tiles.taps) * record_pieces;
       i += Engine::threads) {
    copy_piece(shared_address(memory.records) + i * piece_bytes, records + i * piece_bytes);
  }
  if (thread_id() < tile_rows / 4) {
    copy_piece(shared_address(memory.rows + 4 * thread_id()),
               job.tiles.order + tile * tile_rows + 4 * thread_id());
  }
  commit_copies();
  const int count = __shfl_sync(all_lanes, job.tiles.counts[tile], 0);
  if (Engine::asynchronous && thread_id() < Engine::stages)
    memory.barriers[thread_id()].initialise(1);
  await_copies<0>();
  publish_tiles<Engine>();

  GatherStep<Engine::stages> next;
  const auto start_next = [&] {
    if (next.record < count) {
      const TapRecord& record = memory.records[next.record & (Memory::ring - 1)];
      const uint32_t stage = shared_address(memory.stages[next.stage]);
      const char* image = weights + (int64_t{record.tap} * chunks + next.chunk) * b_bytes;
      RowGather<A, Engine::threads, Engine::parts>::start(
          stage, job.input, group, next.chunk * A::panel_width,
          [&](int row) { return record.inputs[row]; });
      if constexpr (Engine::asynchronous) {
        if (thread_id() == 0) {
          memory.barriers[next.stage].arrive_expecting(b_bytes);
          memory.barriers[next.stage].copy(stage + a_bytes, image, b_bytes);
        }
      } else {
#pragma unroll
        for (int i = 0; i < b_bytes; i += Engine::threads * piece_bytes) {
          const int byte = i + thread_id() * piece_bytes;
          if (byte < b_bytes) copy_cached<piece_bytes>(stage + a_bytes + byte, image + byte);
        }
      }
      const int later = next.record + Memory::ahead;
      if (next.chunk == 0 && later < count && thread_id() < record_pieces) {
        const int byte = thread_id() * piece_bytes;
        copy_piece(shared_address(memory.records + (later & (Memory::ring - 1))) + byte,
                   records + later * int{sizeof(TapRecord)} + byte);
      }
      next.advance(chunks);
    }
    commit_copies();
  };
#pragma unroll 1
  for (int i = 0; i < Memory::ahead; ++i) start_next();

  Engine engine;
#pragma unroll 1
  for (GatherStep<Engine::stages> step; step.record < count; step.advance(chunks)) {
    const uint32_t slices = memory.records[step.record & (Memory::ring - 1)].slices;
    await_copies<Memory::ahead - 1>();
    publish_tiles<Engine>();
    if constexpr (Engine::asynchronous) {
      memory.barriers[step.stage].await(step.parity);
      engine.multiply(memory.stages[step.stage], slices);
      start_next();
      engine.settle();
    } else {
      engine.begin_step(memory.stages[step.stage]);
      start_next();
      engine.multiply(memory.stages[step.stage], slices);
    }
  }
  engine.finish();
  const int column = (block - group * job.images.columns) * Engine::n + Engine::first_column();
#pragma unroll
  for (int band = 0; band < Engine::bands; ++band) {
    write_rows<typename Engine::Stored>(
        job, engine.sums[band],
        {memory.rows[Engine::row_of(band, 0)], memory.rows[Engine::row_of(band, 1)]}, group,
        column);
  }
}

template <class Engine>
void launch_tiled(const Operation& op, const GatherProduct& product) {
  const Channels& channels = product.channels;
  const WeightImages images{Engine::n, Engine::B::panel_width, ceil_div(channels.out, Engine::n),
                            ceil_div(channels.in, Engine::depth), Engine::parts};
  const GatherOperands operands(op, product, images);
  const int64_t blocks = int64_t{channels.groups} * images.columns;
  const int64_t most_tiles = Grid::most_blocks / blocks;
  for (int64_t first = 0; first < product.tiles.tiles(); first += most_tiles) {
    const int64_t tiles = lesser(product.tiles.tiles() - first, most_tiles);
    launch_follower(op, gather_kernel<Engine>,
                    {tiles * blocks, Engine::threads,
                     shared_size<GatherMemory<Engine>, Engine::shared_limit>()},
                    operands.job, first);
  }
}

}  // namespace plait::detail::cuda
