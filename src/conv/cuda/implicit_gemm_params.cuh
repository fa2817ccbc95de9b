// The parameters of the implicit GEMM's kernels, and the epilogue that writes their output rows.
#pragma once

#include "conv/cuda/operands.cuh"
#include "primitives/cuda/words.cuh"

namespace plait::detail::conv::cuda {

struct ImplicitGemmParams {
  TilesView tiles;
  Channels channels;
  AlignedRows input;
  const char* weights;
  WeightLayout layout;
  /// The blocks that cover a group's output channels, and those that share a packed tile.
  int columns;
  int sharing;
  const void* bias;
  FusedEpilogue epilogue;
  Shortcut shortcut;
  void* output;
  int64_t output_stride;
  /// A work counter, which starts and ends at 0. The blocks of a persistent kernel take their next
  /// work from it.
  uint32_t* tickets;

  /// The weights that a block of columns has for its first tap and chunk. Each takes `bytes`, and
  /// they are `sharing * bytes` apart.
  __device__ const char* weights_of(int group, int column, int bytes) const {
    const int64_t packed = int64_t{group} * layout.columns + column / sharing;
    return weights + (packed * tiles.taps * layout.chunks * sharing + column % sharing) * bytes;
  }
};

/// The parameters of one launch, with the scratch memory that they point to.
class ImplicitGemmOperands {
  AlignedCopy input_;

 public:
  /// The kernel's blocks have `width` columns, and take `chunk_bytes` of each row at a time.
  ImplicitGemmOperands(const Operation& op, const PackedGemm& product, int width, int chunk_bytes)
      : input_(op, product.input, product.input_rows, product.channels.groups,
               product.channels.in * (product.layout.parts == 1 ? size_of(product.dtype) : 2),
               product.layout.parts),
        params{product.tiles,
               product.channels,
               input_.rows(),
               static_cast<const char*>(product.packed_weights),
               product.layout,
               ceil_div(product.channels.out, width),
               product.layout.width / width,
               product.bias,
               product.epilogue,
               product.shortcut,
               product.output,
               product.output_stride(),
               product.tickets} {
    if (product.layout.width % width != 0 || product.layout.chunk_bytes != chunk_bytes) {
      op.fail<DeviceError>("the weights were packed for another kernel");
    }
  }

  const ImplicitGemmParams params;
};

/// Applies the fused epilogue to eight sums of each of two rows, from channel `at` on.
template <class T>
__device__ __forceinline__ void finish_sums(const FusedEpilogue& epilogue, SumOf<T> (&sums)[2][8],
                                            const Words<T> (&residuals)[2], int at) {
  using Sum = SumOf<T>;
  if (epilogue.scale != nullptr) {
    const auto scale = load_pack<8>(static_cast<const Sum*>(epilogue.scale) + at);
    const auto shift = load_pack<8>(static_cast<const Sum*>(epilogue.shift) + at);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      sums[i / 8][i % 8] = fma(sums[i / 8][i % 8], scale.values[i % 8], shift.values[i % 8]);
    }
  }
  if (epilogue.residual != nullptr) {
#pragma unroll
    for (int i = 0; i < 16; ++i) sums[i / 8][i % 8] += residuals[i / 8][i % 8];
  }
  if (epilogue.relu) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (sums[i / 8][i % 8] < 0) sums[i / 8][i % 8] = 0;
    }
  }
}

/// Reads a thread's residuals from global memory. Several runs of them are fetched at once, so that
/// it waits for memory only once.
template <class T>
struct GlobalResiduals {
  static constexpr int runs_ahead = sizeof(T) == 2 ? 8 : 2;
  const ImplicitGemmParams& params;

  __device__ Words<T> operator()(int, int, int32_t row, int channel) const {
    const auto* first = static_cast<const T*>(params.epilogue.residual);
    return Words<T>::at(first + (row * params.channels.all_out() + channel));
  }
};

/// Adds the bias and stores `Unit` values at a time. `Unit` must divide a group's output channels.
/// Only a unit of eight can have an epilogue. `residual_of` takes the run of columns, which of the
/// two rows it is, that row's number and its channel.
template <class T, int Unit, int Sums, class Residuals>
__device__ __forceinline__ void write_units(const ImplicitGemmParams& params,
                                            const SumOf<T> (&sums)[Sums], int2 rows, int group,
                                            int first_column, const Residuals& residual_of) {
  constexpr int count = 8;
  constexpr int runs = 2 * Sums / column_run;
  constexpr int ahead = min(runs, +Residuals::runs_ahead);
  const int own = first_column + lane_id() % 4 * count;
  const int left = params.channels.out - own;
  const int at = group * params.channels.out + own;
  const int32_t numbers[] = {rows.x, rows.y};
  Words<T> residuals[ahead][2] = {};
#pragma unroll
  for (int run = 0; run < runs; ++run) {
    const int column = run * column_run;
    if (Unit == count && run % ahead == 0 && params.epilogue.residual != nullptr) {
#pragma unroll
      for (int i = 0; i < 2 * ahead; ++i) {
        const int later = column + i / 2 * column_run;
        if (run + i / 2 >= runs || later >= left || numbers[i % 2] < 0) continue;
        residuals[i / 2][i % 2] = residual_of(run + i / 2, i % 2, numbers[i % 2], at + later);
      }
    }
    if (column >= left) break;
    SumOf<T> totals[2][count];
#pragma unroll
    for (int i = 0; i < 2 * count; ++i) totals[i / 2 % 2][i / 4 * 2 + i % 2] = sums[run * 16 + i];
    if (params.bias != nullptr) {
#pragma unroll
      for (int c = 0; c < count; ++c) {
        if (column + c / Unit * Unit >= left) continue;
        const auto bias = upcast(static_cast<const T*>(params.bias)[at + column + c]);
        totals[0][c] += bias;
        totals[1][c] += bias;
      }
    }
    if constexpr (Unit == count)
      finish_sums(params.epilogue, totals, residuals[run % ahead], at + column);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      Pack<T, count> values;
#pragma unroll
      for (int c = 0; c < count; c += 2) {
        downcast_pair(totals[r][c], totals[r][c + 1], values.values + c);
      }
      T* to = static_cast<T*>(params.output) + (numbers[r] * params.output_stride + at) + column;
#pragma unroll
      for (int c = 0; c < count; c += Unit) {
        if (numbers[r] >= 0 && column + c < left)
          store_pack(to + c, load_pack<Unit>(values.values + c));
      }
    }
  }
}

/// Writes a thread's sums of one band, which belong to two rows. A negative row is left out.
template <class T, int Sums, class Residuals>
__device__ __forceinline__ void write_rows(const ImplicitGemmParams& params,
                                           const SumOf<T> (&sums)[Sums], int2 rows, int group,
                                           int first_column, const Residuals& residual_of) {
  if (params.channels.out % 8 == 0)
    return write_units<T, 8>(params, sums, rows, group, first_column, residual_of);
  if (params.channels.out % 2 == 0)
    return write_units<T, 2>(params, sums, rows, group, first_column, residual_of);
  write_units<T, 1>(params, sums, rows, group, first_column, residual_of);
}

/// The tile, or the pair, that is number `turn` of `count` to run. The `last` ones go first: they
/// have the rarest taps and so many of them, but being short they stay last in the schedule.
__device__ __forceinline__ int64_t in_turn(int64_t turn, int64_t count, int last) {
  return turn < last ? count - 1 - turn : turn - last;
}

}  // namespace plait::detail::conv::cuda
