// A persistent, warp-specialized implicit GEMM for sm_90a. The L2 cache limits this product, so two
// tiles share each copy of the weights.
//
// A multiprocessor has one block, which takes one unit of work after another: a pair of tiles and a
// block of columns. Its warpgroups meet only at barriers. The first one or two are producers, which
// gather rows into a pipeline of stages. The next two are consumers, which multiply a tile each. A
// last warp is the scheduler, which runs ahead and lists their steps.
#include "conv/cuda/implicit_gemm_params.cuh"
#include "conv/cuda/kernels.hpp"
#include "primitives/cuda/ptx/pdl.cuh"
#include "primitives/cuda/ptx/pipeline.cuh"
#include "primitives/cuda/ptx/wgmma.cuh"

namespace plait::detail::conv::cuda {
namespace {

constexpr int warpgroup_threads = 128;
constexpr int warpgroup_warps = warpgroup_threads / warp_size;
constexpr int band_rows = 64;
constexpr int bands = tile_rows / band_rows;

/// One entry of the schedule: a tap to multiply, or an order to write. A side is one tile of the
/// pair.
struct alignas(16) Step {
  /// Orders that stand in place of a tap. The gather indices then hold the tiles' output rows.
  enum : int8_t { write = -1, write_and_end = -2 };

  GatherIndices gather_indices[2];
  int tap;
  int block;
  int group;
  bool has[2];

  // The shuffle and the vote tell the compiler that every lane of a warp gets the same answer.
  __device__ __forceinline__ int common_tap() const { return __shfl_sync(all_lanes, tap, 0); }
  __device__ __forceinline__ bool has_band(int side, int band) const {
    return __any_sync(all_lanes,
                      has[side] && (gather_indices[side].slices >> 4 * band & 15U) != 0) != 0;
  }
};

/// A block's shared memory, for `Width` output channels, `ChunkBytes` of input channels in a stage,
/// `Stages` operand buffers and `Steps` entries of the schedule.
template <int Width, int ChunkBytes, int Stages, int Steps>
struct WarpSpecializedShared {
  /// Whether consumers take registers from the other warpgroups (setmaxnreg), as wide sums need.
  /// All warpgroups must then be whole.
  static constexpr bool trades_registers = Width > 64;
  static constexpr int producers = trades_registers ? 1 : 2;
  static constexpr int threads =
      (producers + 2) * warpgroup_threads + (trades_registers ? warpgroup_threads : warp_size);
  static constexpr int steps_at_once = Steps / 2;
  static constexpr int width = Width;
  static constexpr int chunk_bytes = ChunkBytes;
  /// The stages that a pair's residual takes. It follows the last tap through the pipeline.
  static constexpr int residual_stages = ceil_div(2 * Width, ChunkBytes);
  using Band = Swizzled<band_rows, ChunkBytes>;
  using WeightTile = Swizzled<Width, ChunkBytes>;
  struct Stage {
    char rows[2][bands][Band::bytes];
    char weight_tile[WeightTile::bytes];
  };

  Pipeline<Stage, Stages> stages;
  Pipeline<Step, Steps> steps;
};

/// The scheduler warp's loop.
template <class Pipe>
__device__ __forceinline__ void list_steps(const ImplicitGemmParams& params, Pipe& pipe) {
  const TilesView& tiles = params.tiles;
  PipelineState state(pipe.steps);
  // Each lane in `lanes` lists a step. A null `first` or `second` leaves that tile out of it.
  const auto list = [&](unsigned lanes, int tap, int block, const void* first, const void* second,
                        int bytes) {
    int rank = (lanes >> lane_id() & 1U) != 0 ? __popc(lanes & lanes_below()) : -1;
    for (int left = __popc(lanes); left > 0;
         left -= Pipe::steps_at_once, rank -= Pipe::steps_at_once) {
      if (rank >= 0 && rank < Pipe::steps_at_once) {
        PipelineState own = state;
        own.advance(rank);
        Step& step = own.await_empty();
        step.tap = tap;
        step.block = block;
        step.group = block / params.columns;
        step.has[0] = first != nullptr;
        step.has[1] = second != nullptr;
        own.filled().arrive_expecting(bytes * (int{first != nullptr} + int{second != nullptr}));
        if (first != nullptr) own.filled().copy(shared_address(step.gather_indices), first, bytes);
        if (second != nullptr)
          own.filled().copy(shared_address(step.gather_indices + 1), second, bytes);
      }
      __syncwarp();
      state.advance(min(left, +Pipe::steps_at_once));
    }
  };
  const uint32_t blocks = params.channels.groups * params.columns;
  const int64_t units = tiles.pairs() * blocks;
  for (uint32_t unit = blockIdx.x; unit < units;) {
    const int64_t tile = 2 * in_turn(unit / blocks, tiles.pairs(), 1);
    const auto block = static_cast<int>(unit % blocks);
    const bool is_pair = tile + 1 < tiles.tiles();
    for (int tap = lane_id(); tap - lane_id() < tiles.taps; tap += warp_size) {
      const auto indices_of = [&](int64_t number) -> const GatherIndices* {
        const int slot = tap < tiles.taps && number < tiles.tiles()
                             ? tiles.slots[number * tiles.taps + tap]
                             : -1;
        return slot >= 0 ? tiles.gather_indices_of(number) + slot : nullptr;
      };
      const GatherIndices* gather_indices[] = {indices_of(tile), indices_of(tile + 1)};
      list(__ballot_sync(all_lanes, gather_indices[0] != nullptr || gather_indices[1] != nullptr),
           tap, block, gather_indices[0], gather_indices[1], sizeof(GatherIndices));
    }
    // Each unit takes one ticket, so the last leaves the counter at 0.
    const uint32_t ticket = lane_id() == 0 ? atomicInc(params.tickets, units - 1) : 0;
    unit = __shfl_sync(all_lanes, ticket, 0) + gridDim.x;
    const int32_t* rows = tiles.order + tile * tile_rows;
    list(1, unit < units ? Step::write : Step::write_and_end, block, rows,
         is_pair ? rows + tile_rows : nullptr, sizeof(GatherIndices::inputs));
  }
}

/// A producer warpgroup's loop.
template <class T, class Pipe>
__device__ __forceinline__ void gather_rows(const ImplicitGemmParams& params, Pipe& pipe,
                                            int first_side) {
  constexpr int own_bands = 2 * bands / Pipe::producers;
  using Gather = RowGather<typename Pipe::Band, warpgroup_threads, 1>;
  constexpr int weight_tile_bytes = Pipe::WeightTile::bytes;
  PipelineState stages(pipe.stages);
  int block = 0;
  const char* weights = params.weights;
#pragma unroll 1
  for (PipelineState steps(pipe.steps);; steps.release()) {
    const Step& step = steps.await_full();
    const int tap = step.common_tap();
    const int group = step.group;
    const int column = step.block - group * params.columns;
    // After its last tap, a pair gathers its own rows of any residual or shortcut.
    const bool is_own = tap < 0;
    const bool is_residual = is_own && params.shortcut.input == nullptr;
    AlignedRows rows = params.input;
    int chunks = params.layout.chunks;
    if (is_residual) {
      rows = {static_cast<const char*>(params.epilogue.residual),
              static_cast<int>(params.channels.all_out() * sizeof(T)),
              static_cast<int>(params.channels.out * sizeof(T))};
      chunks = rows.data != nullptr ? Pipe::residual_stages : 0;
    } else if (is_own) {
      const auto bytes = static_cast<int>(params.shortcut.channels * sizeof(T));
      rows = {static_cast<const char*>(params.shortcut.input), bytes, bytes};
      chunks = ceil_div(bytes, +Pipe::chunk_bytes);
    }
    const int first_byte = is_residual ? column * Pipe::width * static_cast<int>(sizeof(T)) : 0;
    if (thread_id() == 0 && step.block != block) {
      block = step.block;
      weights = params.weights_of(group, column, weight_tile_bytes);
    }
    bool present[own_bands];
    int32_t sources[own_bands][Gather::count];
#pragma unroll
    for (int i = 0; i < own_bands; ++i) {
      const int side = first_side + i / bands;
      present[i] = is_own ? step.has[side] : step.has_band(side, i % bands);
      const int32_t* inputs = step.gather_indices[side].inputs + i % bands * band_rows;
      Gather::find(sources[i], [&](int row) { return inputs[row]; });
    }
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk, stages.advance()) {
      auto& stage = stages.await_empty();
      if (thread_id() == 0 && is_residual) stages.filled().arrive();
      if (thread_id() == 0 && !is_residual) {
        const int64_t place = int64_t{is_own ? column : tap} * chunks + chunk;
        const auto* first =
            is_own ? static_cast<const char*>(params.shortcut.packed_weights) : weights;
        stages.filled().arrive_expecting(weight_tile_bytes);
        stages.filled().copy(shared_address(stage.weight_tile),
                             first + place * params.sharing * weight_tile_bytes, weight_tile_bytes);
      }
#pragma unroll
      for (int i = 0; i < own_bands; ++i) {
        if (!present[i]) continue;
        Gather::copy(shared_address(stage.rows[first_side + i / bands][i % bands]), rows, group,
                     first_byte + chunk * Pipe::chunk_bytes, sources[i]);
      }
      stages.filled().arrive_after_cp_async();
    }
    if (tap == Step::write_and_end) return cp_async_wait_all();
  }
}

template <class T, class Pipe>
__device__ __forceinline__ void multiply_stage(const typename Pipe::Stage& stage, int side,
                                               const bool (&present)[bands],
                                               float (&sums)[bands][Pipe::width / 2]) {
  fence_proxy_async();
  const uint64_t b =
      wgmma_descriptor<typename Pipe::WeightTile, false>(shared_address(stage.weight_tile));
#pragma unroll
  for (int band = 0; band < bands; ++band) {
    if (!present[band]) continue;
    const uint64_t a =
        wgmma_descriptor<typename Pipe::Band, false>(shared_address(stage.rows[side][band]));
    wgmma_fence();
#pragma unroll
    for (int piece = 0; piece < Pipe::Band::pieces; piece += 2) {
      wgmma<T, false>(sums[band], a + piece, b + piece);
    }
    wgmma_commit();
  }
  wgmma_wait<0>();
}

/// Adds a shortcut's two shifts to a thread's sums, which hold eight adjacent columns of each run.
template <int Count>
__device__ __forceinline__ void add_shifts(const ImplicitGemmParams& params, int first_column,
                                           float (&sums)[bands][Count]) {
#pragma unroll
  for (int run = 0; run < 2 * Count / column_run; ++run) {
    const int at =
        min(first_column + run * column_run + lane_id() % 4 * 8, params.channels.out - 8);
    const auto first = load_pack<8>(params.shortcut.shifts[0] + at);
    const auto second = load_pack<8>(params.shortcut.shifts[1] + at);
#pragma unroll
    for (int i = 0; i < 16 * bands; ++i) {
      const int c = i % 16 / 4 * 2 + i % 2;
      sums[i / 16][run * 16 + i % 16] += first.values[c] + second.values[c];
    }
  }
}

/// Reads a thread's residuals of one band from the stages that hold them.
template <class T, class Pipe>
struct StagedResiduals {
  static constexpr int runs_ahead = 1;
  const typename Pipe::Stage* const (&stages)[Pipe::residual_stages];
  int side;
  int band;

  __device__ Words<T> operator()(int run, int half, int32_t, int) const {
    constexpr int runs = Pipe::chunk_bytes / (column_run * sizeof(T));
    const int row = warp_id() % warpgroup_warps * slice_rows + half * 8 + lane_id() / 4;
    return Words<T>::at(stages[run / runs]->rows[side][band] +
                        Pipe::Band::offset(row, run % runs * 4 + lane_id() % 4));
  }
};

/// A consumer warpgroup's loop.
template <class T, class Pipe>
__device__ __forceinline__ void multiply_tiles(const ImplicitGemmParams& params, Pipe& pipe,
                                               int side) {
  PipelineState stages(pipe.stages);
#pragma unroll 1
  for (PipelineState steps(pipe.steps);; steps.release()) {
    float sums[bands][Pipe::width / 2] = {};
    pin(sums);
    wgmma_fence();
    const Step* step = &steps.await_full();
#pragma unroll 1
    for (; step->common_tap() >= 0; steps.release(), step = &steps.await_full()) {
      const bool present[bands] = {step->has_band(side, 0), step->has_band(side, 1)};
#pragma unroll 1
      for (int chunk = 0; chunk < params.layout.chunks; ++chunk, stages.release()) {
        multiply_stage<T, Pipe>(stages.await_full(), side, present, sums);
      }
    }
    const bool has_tile = __any_sync(all_lanes, step->has[side]) != 0;
#pragma unroll 1
    for (int done = 0; done < params.shortcut.channels;
         done += Pipe::chunk_bytes / sizeof(T), stages.release()) {
      multiply_stage<T, Pipe>(stages.await_full(), side, {has_tile, has_tile}, sums);
    }
    wgmma_wait<0>();
    pin(sums);
    const int first_column = (step->block - step->group * params.columns) * Pipe::width;
    if (params.shortcut.input != nullptr) add_shifts(params, first_column, sums);
    const int32_t* rows = step->gather_indices[side].inputs +
                          warp_id() % warpgroup_warps * slice_rows + lane_id() / 4;
    const int residual_stages = params.epilogue.residual != nullptr ? Pipe::residual_stages : 0;
    const typename Pipe::Stage* residuals[Pipe::residual_stages] = {};
    PipelineState later = stages;
#pragma unroll
    for (int i = 0; i < Pipe::residual_stages; ++i, later.advance()) {
      if (i < residual_stages) residuals[i] = &later.await_full();
    }
#pragma unroll
    for (int band = 0; band < bands; ++band, rows += band_rows) {
      if (!step->has[side]) break;
      write_rows<T>(params, sums[band], {rows[0], rows[8]}, step->group, first_column,
                    StagedResiduals<T, Pipe>{residuals, side, band});
    }
    for (int i = 0; i < residual_stages; ++i) stages.release();
    if (step->common_tap() == Step::write_and_end) return;
  }
}

template <class T, class Pipe>
__global__ void __launch_bounds__(Pipe::threads, 1)
    warp_specialized_kernel(const __grid_constant__ ImplicitGemmParams params) {
  extern __shared__ __align__(1024) char pipeline_memory[];
  auto& pipe = *reinterpret_cast<Pipe*>(pipeline_memory);
  pipe.stages.initialise(Pipe::producers * warpgroup_threads + 1, 2 * warpgroup_warps);
  pipe.steps.initialise(1, (Pipe::producers + 2) * warpgroup_warps);
  fence_proxy_async();
  __syncthreads();
  pdl_wait();
  const int warpgroup = __shfl_sync(all_lanes, thread_id() / warpgroup_threads, 0);
  if (const int side = warpgroup - Pipe::producers; side == 0 || side == 1) {
    if constexpr (Pipe::trades_registers) PLAIT_ON_SM90A("setmaxnreg.inc.sync.aligned.u32 176;");
    multiply_tiles<T>(params, pipe, side);
  } else {
    if constexpr (Pipe::trades_registers) PLAIT_ON_SM90A("setmaxnreg.dec.sync.aligned.u32 80;");
    if (warpgroup < Pipe::producers) {
      gather_rows<T>(params, pipe, Pipe::producers == 1 ? 0 : warpgroup);
    } else if (warp_id() % warpgroup_warps == 0) {
      list_steps(params, pipe);
    }
  }
  // No warp leaves while its copies are under way, or its steps unread.
  __syncthreads();
}

template <class T, class Pipe>
void launch_warp_specialized(const Operation& op, const PackedGemm& product) {
  const ImplicitGemmOperands operands(op, product, Pipe::width, Pipe::chunk_bytes);
  const int64_t units = product.tiles.pairs() * product.channels.groups * operands.params.columns;
  const int64_t blocks = min<int64_t>(units, limits_of(op.device()).multiprocessors);
  const auto kernel = warp_specialized_kernel<T, Pipe>;
  launch_pdl(op, kernel, {blocks, Pipe::threads, shared_size<Pipe, hopper_shared_bytes>()},
             operands.params);
}

}  // namespace

void multiply_warp_specialized(const Operation& op, const PackedGemm& product, int width) {
  const bool is_long = product.layout.chunk_bytes == 128;
  visit_half_type(product.dtype, [&]<class T>(T) {
    if (width == 64) {
      launch_warp_specialized<T, WarpSpecializedShared<64, 128, 5, 10>>(op, product);
    } else if (width == 96 && is_long) {
      launch_warp_specialized<T, WarpSpecializedShared<96, 128, 4, 8>>(op, product);
    } else if (width == 96) {
      launch_warp_specialized<T, WarpSpecializedShared<96, 64, 9, 8>>(op, product);
    } else if (is_long) {
      launch_warp_specialized<T, WarpSpecializedShared<128, 128, 4, 8>>(op, product);
    } else {
      launch_warp_specialized<T, WarpSpecializedShared<128, 64, 8, 8>>(op, product);
    }
  });
}

}  // namespace plait::detail::conv::cuda
