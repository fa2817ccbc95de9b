// A consumer warpgroup of the warp-specialized implicit GEMM. It multiplies one or two bands, and
// writes their rows.
#pragma once

#include "conv/cuda/warp_specialized_pipeline.cuh"
#include "primitives/cuda/ptx/wgmma.cuh"

namespace plait::detail::conv::cuda {

/// Reads a thread's residuals of one band from the stages that hold them.
template <class T, class Pipe>
struct StagedResiduals {
  static constexpr int runs_ahead = 1;
  const typename Pipe::Stage* const (&stages)[Pipe::residual_stages];
  int band;

  __device__ Words<T> operator()(int run, int half, int32_t, int) const {
    constexpr int runs = Pipe::chunk_bytes / (column_run * sizeof(T));
    const int row = warp_id() % warpgroup_warps * slice_rows + half * 8 + lane_id() / 4;
    return Words<T>::at(stages[run / runs]->rows[band] +
                        Pipe::Band::offset(row, run % runs * 4 + lane_id() % 4));
  }
};

template <class T, class Pipe>
class Consumer {
 public:
  __device__ Consumer(const ImplicitGemmParams& params, Pipe& pipe, int number)
      : params_(params),
        pipe_(pipe),
        first_band_(number * bands),
        next_(pipe.stages),
        oldest_(pipe.stages),
        inbox_(pipe.inbox) {}

  __device__ __forceinline__ void run() {
    const int last_bytes = Pipe::last_chunk_bytes(params_);
    const int whole_chunks = params_.layout.chunks - (last_bytes < Pipe::chunk_bytes ? 1 : 0);
#pragma unroll 1
    for (PipelineState steps(pipe_.steps);; release_by_lane(steps)) {
      Sums sums = {};
      pin(sums);
      wgmma_fence();
      bool present[bands];
      const Entry* step = &steps.await_full();
#pragma unroll 1
      for (; step->common_tap() >= 0; release_by_lane(steps), step = &steps.await_full()) {
#pragma unroll
        for (int i = 0; i < bands; ++i) present[i] = step->has_inputs(first_band_ + i);
#pragma unroll 1
        for (int chunk = 0; chunk < whole_chunks; ++chunk) multiply(sums, present);
        if constexpr (Pipe::chunk_bytes > 96) {
          if (last_bytes == 64) multiply<64>(sums, present);
          if (last_bytes == 96) multiply<96>(sums, present);
        }
      }
      const bool has_tile = step->has[first_band_ / tile_bands];
      const bool writes = __any_sync(all_lanes, has_tile && Pipe::writes(first_band_)) != 0;
#pragma unroll
      for (bool& own : present) own = writes;
#pragma unroll 1
      for (int done = 0; done < params_.shortcut.channels; done += Pipe::chunk_bytes / sizeof(T)) {
        multiply(sums, present);
      }
      wgmma_wait<0>();
      pin(sums);
      if (holds_stage_) release();
      holds_stage_ = false;
      if constexpr (Pipe::splits_taps) writes ? receive(sums[0]) : send(sums[0]);
      finish(*step, sums, writes);
      if (step->common_tap() == Entry::write_and_end) return;
    }
  }

 private:
  static constexpr int bands = Pipe::consumer_bands;
  static constexpr int count = Pipe::width / 2;
  using Entry = typename Pipe::Entry;
  using Sums = float[bands][count];

  /// Starts the products of the next stage's first `Bytes`, and releases the stage before it.
  template <int Bytes = Pipe::chunk_bytes>
  __device__ __forceinline__ void multiply(Sums& sums, const bool (&present)[bands]) {
    const auto& stage = next_.await_full();
    fence_proxy_async();
    const uint64_t b =
        wgmma_descriptor<typename Pipe::WeightTile, false>(shared_address(stage.weight_tile));
#pragma unroll
    for (int band = 0; band < bands; ++band) {
      if (!present[band]) continue;
      const uint64_t a = wgmma_descriptor<typename Pipe::Band, false>(
          shared_address(stage.rows[first_band_ + band]));
      wgmma_fence();
#pragma unroll
      for (int piece = 0; piece < Bytes / piece_bytes; piece += 2) {
        wgmma<T, false>(sums[band], a + piece, b + piece);
      }
      wgmma_commit();
    }
    if (present[0] && present[bands - 1]) {
      wgmma_wait<bands>();
    } else if (present[0] || present[bands - 1]) {
      wgmma_wait<1>();
    } else {
      wgmma_wait<0>();
    }
    if (holds_stage_) release();
    holds_stage_ = true;
    next_.advance();
  }

  /// Hands the oldest stage back to the producers of every block that copies into it.
  __device__ __forceinline__ void release() {
    if constexpr (Pipe::multicasts) {
      __syncwarp();
      if (lane_id() < Pipe::blocks) arrive_in_block(oldest_.emptied(), lane_id());
      oldest_.advance();
    } else {
      oldest_.release();
    }
  }

  /// Sends the sums of this block's taps to the block that writes the band.
  __device__ __forceinline__ void send(const float (&sums)[count]) {
    auto& inbox = inbox_.await_empty();
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      store_in_block(inbox.sums[i / 4][thread_id() % (warpgroup_warps * warp_size)],
                     {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}, inbox_.filled(),
                     1 - Pipe::rank());
    }
    inbox_.advance();
  }

  /// Adds the sums of the other block's taps.
  __device__ __forceinline__ void receive(float (&sums)[count]) {
    const int own = thread_id() % (warpgroup_warps * warp_size);
    if (own == 0) inbox_.filled().arrive_expecting(sizeof(typename Pipe::Inbox));
    const auto& inbox = inbox_.await_full();
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      const Pack<float> more = inbox.sums[i / 4][own];
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i + j] += more.values[j];
    }
    __syncwarp();
    if (lane_id() == 0) arrive_in_block(inbox_.emptied(), 1 - Pipe::rank());
    inbox_.advance();
  }

  /// Adds a shortcut's two shifts to a thread's sums, which hold eight adjacent columns of each
  /// run.
  __device__ __forceinline__ void add_shifts(Sums& sums, int first_column) const {
#pragma unroll
    for (int run = 0; run < Pipe::width / column_run; ++run) {
      const int at =
          min(first_column + run * column_run + lane_id() % 4 * 8, params_.channels.out - 8);
      const auto first = load_pack<8>(params_.shortcut.shifts[0] + at);
      const auto second = load_pack<8>(params_.shortcut.shifts[1] + at);
#pragma unroll
      for (int i = 0; i < 16 * bands; ++i) {
        const int c = i % 16 / 4 * 2 + i % 2;
        sums[i / 16][run * 16 + i % 16] += first.values[c] + second.values[c];
      }
    }
  }

  /// Takes the stages of any residual, and writes the rows.
  __device__ __forceinline__ void finish(const Entry& step, Sums& sums, bool writes) {
    const int first_column = step.column * Pipe::width;
    if (params_.shortcut.input != nullptr) add_shifts(sums, first_column);
    const int stages = params_.epilogue.residual != nullptr ? Pipe::residual_stages : 0;
    const typename Pipe::Stage* residuals[Pipe::residual_stages] = {};
#pragma unroll
    for (int i = 0; i < Pipe::residual_stages; ++i) {
      if (i >= stages) break;
      residuals[i] = &next_.await_full();
      next_.advance();
    }
    const int32_t* rows = step.rows_from(first_band_ * band_rows) +
                          warp_id() % warpgroup_warps * slice_rows + lane_id() / 4;
#pragma unroll
    for (int band = 0; band < bands; ++band, rows += band_rows) {
      if (!writes) break;
      write_rows<T>(params_, sums[band], {rows[0], rows[8]}, step.group, first_column,
                    StagedResiduals<T, Pipe>{residuals, first_band_ + band});
    }
    for (int i = 0; i < stages; ++i) release();
  }

  const ImplicitGemmParams& params_;
  Pipe& pipe_;
  int first_band_;
  /// The next stage to take, and the next to release.
  PipelineState<typename Pipe::Stage, Pipe::stage_count> next_;
  PipelineState<typename Pipe::Stage, Pipe::stage_count> oldest_;
  /// Whether products that read the oldest stage may be under way.
  bool holds_stage_ = false;
  PipelineState<typename Pipe::Inbox, 1> inbox_;
};

}  // namespace plait::detail::conv::cuda
