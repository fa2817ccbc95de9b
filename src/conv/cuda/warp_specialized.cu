// A gather product in which two tiles share each copy of the weights, since the L2 cache limits it.
//
// A multiprocessor has one block, which takes one unit after another: a pair of tiles and a block
// of columns. Its warpgroups meet only at barriers. The first one or two gather rows into a ring of
// stages, and the next two multiply a tile each. A last warp runs ahead and lists their steps.
#include "conv/cuda/implicit_gemm_params.cuh"
#include "conv/cuda/kernels.hpp"
#include "primitives/cuda/ptx/wgmma.cuh"
#include "primitives/cuda/ptx/pdl.cuh"
#include "primitives/cuda/ptx/pipeline.cuh"

namespace plait::detail::cuda {
namespace {

constexpr int team_threads = 128;
constexpr int team_warps = team_threads / warp_size;
constexpr int band_rows = 64;
constexpr int bands = tile_rows / band_rows;

struct alignas(16) Step {
  /// In place of a tap. The records' inputs are then the tiles' own rows.
  enum : int8_t { write = -1, write_and_end = -2 };

  TapRecord records[2];
  int tap;
  int block;
  int group;
  bool has[2];

  // Every lane of a warp gets the same answers, and the compiler knows it.
  __device__ __forceinline__ int common_tap() const { return __shfl_sync(all_lanes, tap, 0); }
  __device__ __forceinline__ bool has_band(int side, int band) const {
    return __any_sync(all_lanes, has[side] && (records[side].slices >> 4 * band & 15U) != 0) != 0;
  }
};

template <int Width, int ChunkBytes, int Stages, int Steps>
struct Pipeline {
  /// Wide sums take registers from the other warpgroups, all of which must then be whole.
  static constexpr bool trades_registers = Width == 128;
  static constexpr int gatherers = trades_registers ? 1 : 2;
  static constexpr int threads =
      (gatherers + 2) * team_threads + (trades_registers ? team_threads : warp_size);
  static constexpr int steps_at_once = Steps / 2;
  static constexpr int width = Width;
  static constexpr int chunk_bytes = ChunkBytes;
  using Band = Swizzled<band_rows, ChunkBytes>;
  using Image = Swizzled<Width, ChunkBytes>;
  struct Stage {
    char rows[2][bands][Band::bytes];
    char image[Image::bytes];
  };

  Ring<Stage, Stages> stages;
  Ring<Step, Steps> steps;
};

template <class Pipe>
__device__ __forceinline__ void list_steps(const GatherJob& job, Pipe& pipe) {
  const TilesView& tiles = job.tiles;
  Turn turn(pipe.steps);
  // Each lane of `lanes` lists a step. A side without data has none of it.
  const auto list = [&](unsigned lanes, int tap, int block, const void* first, const void* second,
                        int bytes) {
    int rank = (lanes >> lane_id() & 1U) != 0 ? __popc(lanes & lanes_below()) : -1;
    for (int left = __popc(lanes); left > 0;
         left -= Pipe::steps_at_once, rank -= Pipe::steps_at_once) {
      if (rank >= 0 && rank < Pipe::steps_at_once) {
        Turn own = turn;
        own.advance(rank);
        Step& step = own.await_empty();
        step.tap = tap;
        step.block = block;
        step.group = block / job.images.columns;
        step.has[0] = first != nullptr;
        step.has[1] = second != nullptr;
        own.filled().arrive_expecting(bytes * (int{first != nullptr} + int{second != nullptr}));
        if (first != nullptr) own.filled().copy(shared_address(step.records), first, bytes);
        if (second != nullptr) own.filled().copy(shared_address(step.records + 1), second, bytes);
      }
      __syncwarp();
      turn.advance(lesser(left, +Pipe::steps_at_once));
    }
  };
  const uint32_t blocks = job.channels.groups * job.images.columns;
  const int64_t units = tiles.pairs() * blocks;
  for (uint32_t unit = blockIdx.x; unit < units;) {
    const int64_t tile = unit / blocks * 2;
    const auto block = static_cast<int>(unit % blocks);
    const bool is_pair = tile + 1 < tiles.tiles();
    for (int tap = lane_id(); tap - lane_id() < tiles.taps; tap += warp_size) {
      const auto record = [&](int64_t number) -> const TapRecord* {
        const int slot = tap < tiles.taps && number < tiles.tiles()
                             ? tiles.slots[number * tiles.taps + tap]
                             : -1;
        return slot >= 0 ? tiles.records_of(number) + slot : nullptr;
      };
      const TapRecord* records[] = {record(tile), record(tile + 1)};
      list(__ballot_sync(all_lanes, records[0] != nullptr || records[1] != nullptr), tap, block,
           records[0], records[1], sizeof(TapRecord));
    }
    const uint32_t ticket = lane_id() == 0 ? atomicAdd(job.tickets, 1) : 0;
    unit = __shfl_sync(all_lanes, ticket, 0) + gridDim.x;
    const int32_t* rows = tiles.order + tile * tile_rows;
    list(1, unit < units ? Step::write : Step::write_and_end, block, rows,
         is_pair ? rows + tile_rows : nullptr, sizeof(TapRecord::inputs));
  }
}

template <class Pipe>
__device__ __forceinline__ void gather_rows(const GatherJob& job, Pipe& pipe, int first_side) {
  constexpr int own_bands = 2 * bands / Pipe::gatherers;
  using Gather = RowGather<typename Pipe::Band, team_threads, 1>;
  constexpr int image_bytes = Pipe::Image::bytes;
  Turn stages(pipe.stages);
#pragma unroll 1
  for (Turn steps(pipe.steps);; steps.release()) {
    const Step& step = steps.await_full();
    const int tap = step.common_tap();
    if (tap == Step::write_and_end) return await_all_copies();
    if (tap == Step::write) continue;
    const int group = step.group;
    const int64_t first_image = (int64_t{step.block} * job.tiles.taps + tap) * job.images.chunks;
    bool present[own_bands];
    int32_t sources[own_bands][Gather::count];
#pragma unroll
    for (int i = 0; i < own_bands; ++i) {
      present[i] = step.has_band(first_side + i / bands, i % bands);
      const int32_t* inputs = step.records[first_side + i / bands].inputs + i % bands * band_rows;
      Gather::find(sources[i], [&](int row) { return inputs[row]; });
    }
#pragma unroll 1
    for (int chunk = 0; chunk < job.images.chunks; ++chunk, stages.advance()) {
      auto& stage = stages.await_empty();
      if (thread_id() == 0) {
        stages.filled().arrive_expecting(image_bytes);
        stages.filled().copy(shared_address(stage.image),
                             job.weights + (first_image + chunk) * image_bytes, image_bytes);
      }
#pragma unroll
      for (int i = 0; i < own_bands; ++i) {
        if (!present[i]) continue;
        Gather::copy(shared_address(stage.rows[first_side + i / bands][i % bands]), job.input,
                     group, chunk * Pipe::chunk_bytes, sources[i]);
      }
      stages.filled().arrive_after_copies();
    }
  }
}

template <class T, class Pipe>
__device__ __forceinline__ void multiply_stage(const typename Pipe::Stage& stage, int side,
                                               const bool (&present)[bands],
                                               float (&sums)[bands][Pipe::width / 2]) {
  publish_shared_writes();
  const uint64_t b = describe_tile<typename Pipe::Image, false>(shared_address(stage.image));
#pragma unroll
  for (int band = 0; band < bands; ++band) {
    if (!present[band]) continue;
    const uint64_t a =
        describe_tile<typename Pipe::Band, false>(shared_address(stage.rows[side][band]));
    open_wgmmas();
#pragma unroll
    for (int piece = 0; piece < Pipe::Band::pieces; piece += 2) {
      wgmma<T, false>(sums[band], a + piece, b + piece);
    }
    commit_wgmmas();
  }
  await_wgmmas<0>();
}

template <class T, class Pipe>
__device__ __forceinline__ void multiply_tiles(const GatherJob& job, Pipe& pipe, int side) {
  Turn stages(pipe.stages);
#pragma unroll 1
  for (Turn steps(pipe.steps);; steps.release()) {
    float sums[bands][Pipe::width / 2] = {};
    pin(sums);
    open_wgmmas();
    const Step* step = &steps.await_full();
#pragma unroll 1
    for (; step->common_tap() >= 0; steps.release(), step = &steps.await_full()) {
      const bool present[bands] = {step->has_band(side, 0), step->has_band(side, 1)};
#pragma unroll 1
      for (int chunk = 0; chunk < job.images.chunks; ++chunk, stages.release()) {
        multiply_stage<T, Pipe>(stages.await_full(), side, present, sums);
      }
    }
    await_wgmmas<0>();
    pin(sums);
    const int32_t* rows =
        step->records[side].inputs + warp_id() % team_warps * slice_rows + lane_id() / 4;
#pragma unroll
    for (int band = 0; band < bands; ++band, rows += band_rows) {
      if (!step->has[side]) break;
      write_rows<T>(job, sums[band], {rows[0], rows[8]}, step->group,
                    (step->block - step->group * job.images.columns) * Pipe::width);
    }
    if (step->common_tap() == Step::write_and_end) return;
  }
}

template <class T, class Pipe>
__global__ void __launch_bounds__(Pipe::threads, 1)
    paired_kernel(const __grid_constant__ GatherJob job) {
  extern __shared__ __align__(1024) char pipeline_memory[];
  auto& pipe = *reinterpret_cast<Pipe*>(pipeline_memory);
  pipe.stages.initialise(Pipe::gatherers * team_threads + 1, 2 * team_warps);
  pipe.steps.initialise(1, (Pipe::gatherers + 2) * team_warps);
  publish_shared_writes();
  __syncthreads();
  wait_for_leader();
  const int team = __shfl_sync(all_lanes, thread_id() / team_threads, 0);
  if (const int side = team - Pipe::gatherers; side == 0 || side == 1) {
    if constexpr (Pipe::trades_registers) PLAIT_ON_SM90A("setmaxnreg.inc.sync.aligned.u32 176;");
    multiply_tiles<T>(job, pipe, side);
  } else {
    if constexpr (Pipe::trades_registers) PLAIT_ON_SM90A("setmaxnreg.dec.sync.aligned.u32 80;");
    if (team < Pipe::gatherers) {
      gather_rows(job, pipe, Pipe::gatherers == 1 ? 0 : team);
    } else if (warp_id() % team_warps == 0) {
      list_steps(job, pipe);
    }
  }
  // No warp leaves while its copies are under way, or its steps unread.
  __syncthreads();
}

template <class T, class Pipe>
void launch_paired(const Operation& op, const GatherProduct& product) {
  const Channels& channels = product.channels;
  const WeightImages images{Pipe::width, Pipe::chunk_bytes, ceil_div(channels.out, Pipe::width),
                            ceil_div<int>(channels.in * sizeof(T), Pipe::chunk_bytes), 1};
  const GatherOperands operands(op, product, images);
  const int64_t units = product.tiles.pairs() * channels.groups * images.columns;
  const int64_t blocks = lesser<int64_t>(units, limits_of(op.device()).multiprocessors);
  const auto kernel = paired_kernel<T, Pipe>;
  launch_follower(op, kernel, {blocks, Pipe::threads, shared_size<Pipe, hopper_shared_bytes>()},
                  operands.job);
}

}  // namespace

void multiply_paired(const Operation& op, const GatherProduct& product, int width) {
  visit_half_type(product.dtype, [&]<class T>(T) {
    if (width == 64) return launch_paired<T, Pipeline<64, 128, 5, 10>>(op, product);
    const bool fills_long_chunks = ceil_div(product.channels.in, 32) % 2 == 0;
    if (fills_long_chunks) return launch_paired<T, Pipeline<128, 128, 4, 8>>(op, product);
    launch_paired<T, Pipeline<128, 64, 8, 8>>(op, product);
  });
}

}  // namespace plait::detail::cuda
