// The producer warps of the warp-specialized implicit GEMM. A warp issues one instruction every few
// cycles, so each has a single short job: listing steps, copying weights, or gathering rows.
#pragma once

#include "conv/cuda/warp_specialized_pipeline.cuh"

namespace plait::detail::conv::cuda {

/// The scheduler warp, which takes one unit of work after another and lists its steps.
template <class Pipe>
class Scheduler {
 public:
  __device__ Scheduler(const ImplicitGemmParams& params, Pipe& pipe)
      : params_(params), steps_(pipe.steps), ticket_(pipe.ticket) {}

  __device__ __forceinline__ void run() {
    constexpr int bytes = Pipe::WeightTile::bytes;
    const TilesView& tiles = params_.tiles;
    const uint32_t blocks = params_.channels.groups * params_.columns;
    const int64_t places = ceil_div<int64_t>(tiles.tiles(), Pipe::unit_tiles);
    const auto units = static_cast<uint32_t>(places * blocks);
    for (uint32_t unit = blockIdx.x / Pipe::blocks; unit < units;) {
      const int64_t tile = Pipe::unit_tiles * in_turn(unit / blocks, places, 2 / Pipe::unit_tiles);
      group_ = static_cast<int>(unit % blocks / params_.columns);
      column_ = static_cast<int>(unit % params_.columns);
      list_taps(tile);
      unit = take_ticket(units) + gridDim.x / Pipe::blocks;
      const void* rows[Pipe::unit_tiles] = {};
#pragma unroll
      for (int i = 0; i < Pipe::unit_tiles; ++i) {
        if (tile + i < tiles.tiles()) rows[i] = tiles.order + (tile + i) * tile_rows;
      }
      const auto* shortcut = static_cast<const char*>(params_.shortcut.packed_weights);
      if (shortcut != nullptr) {
        shortcut += params_.first_weight_tile(0, column_, Pipe::own_chunks(params_)) * bytes;
      }
      list(1, unit < units ? Entry::write : Entry::write_and_end, shortcut, rows,
           sizeof(GatherIndices::inputs));
    }
  }

 private:
  using Entry = typename Pipe::Entry;
  static constexpr int steps_at_once = 3;

  /// Lists the taps that some tile of the unit has. A lane looks up each.
  __device__ __forceinline__ void list_taps(int64_t tile) {
    constexpr int bytes = Pipe::WeightTile::bytes;
    const TilesView& tiles = params_.tiles;
    const char* weights = params_.weights_of(group_, column_, bytes);
    const int64_t tap_bytes = int64_t{params_.layout.chunks} * params_.sharing * bytes;
    for (int tap = lane_id(); tap - lane_id() < tiles.taps; tap += warp_size) {
      const void* indices[Pipe::unit_tiles] = {};
      bool has_tap = false;
#pragma unroll
      for (int i = 0; i < Pipe::unit_tiles; ++i) {
        const bool exists = tap < tiles.taps && tile + i < tiles.tiles();
        const int slot = exists ? tiles.slots[(tile + i) * tiles.taps + tap] : -1;
        if (slot < 0 || (Pipe::splits_taps && slot % Pipe::blocks != Pipe::rank())) continue;
        indices[i] = tiles.gather_indices_of(tile + i) + slot;
        has_tap = true;
      }
      list(__ballot_sync(all_lanes, has_tap), tap, weights + tap * tap_bytes, indices,
           sizeof(GatherIndices));
    }
  }

  /// Each lane in `lanes` lists a step, with `bytes` from each tile's `indices` unless they are
  /// null.
  __device__ __forceinline__ void list(unsigned lanes, int tap, const char* weights,
                                       const void* const (&indices)[Pipe::unit_tiles], int bytes) {
    const bool is_second = Pipe::multicasts && Pipe::rank() == 1;
    const void* sides[] = {is_second ? indices[Pipe::unit_tiles - 1] : indices[0],
                           Pipe::sides == 2 ? indices[Pipe::unit_tiles - 1] : nullptr};
    int rank = (lanes >> lane_id() & 1U) != 0 ? __popc(lanes & lanes_below()) : -1;
    for (int left = __popc(lanes); left > 0; left -= steps_at_once, rank -= steps_at_once) {
      if (rank >= 0 && rank < steps_at_once) {
        PipelineState own = steps_;
        own.advance(rank);
        Entry& step = own.await_empty();
        step.weights = weights;
        step.tap = tap;
        step.group = group_;
        step.column = column_;
#pragma unroll
        for (int i = 0; i < Pipe::sides; ++i) step.has[i] = sides[i] != nullptr;
        own.filled().arrive_expecting(bytes *
                                      (int{sides[0] != nullptr} + int{sides[1] != nullptr}));
#pragma unroll
        for (int i = 0; i < Pipe::sides; ++i) {
          if (sides[i] == nullptr) continue;
          own.filled().copy(shared_address(step.gather_indices + i), sides[i], bytes);
        }
      }
      __syncwarp();
      steps_.advance(min(left, +steps_at_once));
    }
  }

  /// Takes the cluster's next ticket. Each unit takes one, so the last leaves the counter at 0.
  __device__ __forceinline__ uint32_t take_ticket(uint32_t units) {
    uint32_t ticket = 0;
    if (lane_id() == 0 && Pipe::rank() == 0) {
      ticket = atomicInc(params_.tickets, units - 1);
      if (Pipe::blocks > 1) store_in_block(ticket_.await_empty(), ticket, ticket_.filled(), 1);
    } else if (lane_id() == 0) {
      ticket_.filled().arrive_expecting(sizeof ticket);
      ticket = ticket_.await_full();
    }
    ticket = __shfl_sync(all_lanes, ticket, 0);
    if (lane_id() == 0 && Pipe::rank() == 1) arrive_in_block(ticket_.emptied(), 0);
    ticket_.advance();
    return ticket;
  }

  const ImplicitGemmParams& params_;
  PipelineState<Entry, Pipe::step_count> steps_;
  PipelineState<uint32_t, 1> ticket_;
  int group_ = 0;
  int column_ = 0;
};

/// The loop of the warp that copies the weights. Blocks that multicast copy half of each tile.
template <class Pipe>
__device__ __forceinline__ void copy_weights(const ImplicitGemmParams& params, Pipe& pipe) {
  constexpr int bytes = Pipe::WeightTile::bytes;
  constexpr int share = Pipe::multicasts ? bytes / Pipe::blocks : bytes;
  const int first_byte = Pipe::multicasts ? Pipe::rank() * share : 0;
  PipelineState stages(pipe.stages);
#pragma unroll 1
  for (PipelineState steps(pipe.steps);; release_by_lane(steps)) {
    const auto& step = steps.await_full();
    const int tap = step.common_tap();
    const char* weights = step.weights;
    const int chunks = tap >= 0 ? params.layout.chunks : Pipe::own_chunks(params);
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk, stages.advance()) {
      const uint32_t to = shared_address(stages.await_empty().weight_tile) + first_byte;
      __syncwarp();
      if (lane_id() != 0) continue;
      stages.filled().arrive_expecting(weights != nullptr ? bytes : 0);
      if (weights == nullptr) continue;
      const char* from = row_at(weights + first_byte, chunk, params.sharing * bytes);
      if constexpr (Pipe::multicasts) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
        multicast(stages.filled(), to, from, share, low_bits(Pipe::blocks));
#endif
      } else {
        stages.filled().copy(to, from, share);
      }
    }
    if (tap == Pipe::Entry::write_and_end) return;
  }
}

/// The loop of a warp that gathers rows. It owns a band, or half of one.
template <class Pipe>
__device__ __forceinline__ void gather_rows(const ImplicitGemmParams& params, Pipe& pipe,
                                            int gatherer) {
  constexpr int own_rows = Pipe::bands * band_rows / Pipe::gatherers;
  using Gather = RowGather<Swizzled<own_rows, Pipe::chunk_bytes>, warp_size, 1>;
  const int first_row = gatherer * own_rows;
  const int band = first_row / band_rows;
  PipelineState stages(pipe.stages);
  const auto gather = [&](const typename Pipe::Entry& step, bool present, const AlignedRows& rows,
                          int first_byte, int chunks, int last_bytes) {
    const int32_t* inputs = step.rows_from(first_row);
    const int group = step.group;
    int32_t sources[Gather::count];
    Gather::find(sources, [&](int row) { return inputs[row]; });
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk, stages.advance()) {
      const uint32_t to = shared_address(stages.await_empty().rows) + first_row * Pipe::chunk_bytes;
      const bool is_used = chunk + 1 < chunks || Gather::piece() * piece_bytes < last_bytes;
      if (present && is_used)
        Gather::copy(to, rows, group, first_byte + chunk * Pipe::chunk_bytes, sources);
      stages.filled().arrive_after_cp_async();
    }
  };
#pragma unroll 1
  for (PipelineState steps(pipe.steps);; release_by_lane(steps)) {
    const auto& step = steps.await_full();
    const int tap = step.common_tap();
    if (tap >= 0) {
      gather(step, step.has_inputs(band), params.input, 0, params.layout.chunks,
             Pipe::last_chunk_bytes(params));
      continue;
    }
    const bool is_residual = params.epilogue.residual != nullptr;
    const void* own = is_residual ? params.epilogue.residual : params.shortcut.input;
    const int bytes = 2 * (is_residual ? params.channels.out : params.shortcut.channels);
    gather(step, step.has[band / tile_bands] && Pipe::writes(band),
           {static_cast<const char*>(own), params.channels.groups * bytes, bytes},
           is_residual ? 2 * step.column * Pipe::width : 0, Pipe::own_chunks(params),
           Pipe::chunk_bytes);
    if (tap == Pipe::Entry::write_and_end) return cp_async_wait_all();
  }
}

}  // namespace plait::detail::conv::cuda
