// The parameters of the implicit GEMM's kernels, and the epilogue that writes their output rows.
#pragma once

#include "conv/cuda/operands.cuh"
#include "primitives/cuda/ptx/pdl.cuh"
#include "primitives/cuda/words.cuh"

namespace plait::detail::conv::cuda {

/// The tile, or the pair, that is number `turn` of `count` to run. The `last` ones go first: they
/// have the rarest taps and so many of them, but being short they stay last in the schedule.
__device__ __forceinline__ int64_t in_turn(int64_t turn, int64_t count, int last) {
  return turn < last ? count - 1 - turn : turn - last;
}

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

  struct Work {
    int64_t tile;
    int group;
    int column;
  };

  /// What the calling block owns, in a grid that launch_on_tiles has made.
  __device__ Work work_of_block(int64_t first_tile) const {
    const uint32_t blocks = channels.groups * columns;
    const auto block = static_cast<int>(blockIdx.x % blocks);
    return {in_turn(first_tile + blockIdx.x / blocks, tiles.tiles(), 2), block / columns,
            block % columns};
  }

  /// Where the weights of a block of columns begin, in tiles of its own width, if it has `count`.
  __device__ int64_t first_weight_tile(int group, int column, int64_t count) const {
    const int64_t packed = int64_t{group} * layout.columns + column / sharing;
    return packed * count * sharing + column % sharing;
  }

  /// The weights that a block of columns has for its first tap and chunk. Each takes `bytes`, and
  /// they are `sharing * bytes` apart.
  __device__ const char* weights_of(int group, int column, int bytes) const {
    return weights + first_weight_tile(group, column, int64_t{tiles.taps} * layout.chunks) * bytes;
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

  /// Launches a block for each tile and each block of columns.
  void launch_on_tiles(const Operation& op, void (*kernel)(ImplicitGemmParams, int64_t first_tile),
                       int threads, size_t shared_bytes) const {
    const int64_t blocks = int64_t{params.channels.groups} * params.columns;
    const int64_t max_tiles = Grid::max_blocks / blocks;
    for (int64_t first = 0; first < params.tiles.tiles(); first += max_tiles) {
      const int64_t tiles = min(params.tiles.tiles() - first, max_tiles);
      launch_pdl(op, kernel, {tiles * blocks, threads, shared_bytes}, params, first);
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

/// Adds the bias, applies the epilogue, and stores eight values at a time. The columns are
/// permuted. `residual_of` takes the run of columns, which of the two rows it is, that row's number
/// and its channel.
template <class T, int Sums, class Residuals>
__device__ __forceinline__ void write_eights(const ImplicitGemmParams& params,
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
    if (run % ahead == 0 && params.epilogue.residual != nullptr) {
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
        const auto bias = upcast(static_cast<const T*>(params.bias)[at + column + c]);
        totals[0][c] += bias;
        totals[1][c] += bias;
      }
    }
    finish_sums(params.epilogue, totals, residuals[run % ahead], at + column);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      Pack<T, count> values;
#pragma unroll
      for (int c = 0; c < count; c += 2) {
        downcast_pair(totals[r][c], totals[r][c + 1], values.values + c);
      }
      T* to = static_cast<T*>(params.output) + (numbers[r] * params.output_stride + at) + column;
      if (numbers[r] >= 0) store_pack(to, values);
    }
  }
}

/// Adds the bias, and stores two values at a time if the rows are aligned for that. The columns are
/// in their own order, so that the four lanes of a row store adjacent values.
template <class T, int Sums>
__device__ __forceinline__ void write_twos(const ImplicitGemmParams& params,
                                           const SumOf<T> (&sums)[Sums], int2 rows, int group,
                                           int first_column) {
  const int own = first_column + lane_id() % 4 * 2;
  const int left = params.channels.out - own;
  const int at = group * params.channels.out + own;
  const int32_t numbers[] = {rows.x, rows.y};
#pragma unroll
  for (int column = 0; column < 2 * Sums; column += 8) {
    if (column >= left) break;
    SumOf<T> bias[2] = {};
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      if (params.bias == nullptr || column + c >= left) break;
      bias[c] = upcast(static_cast<const T*>(params.bias)[at + column + c]);
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (numbers[r] < 0) continue;
      const SumOf<T>* two = sums + column / 2 + 2 * r;
      Pack<T, 2> values;
      downcast_pair(two[0] + bias[0], two[1] + bias[1], values.values);
      T* to = static_cast<T*>(params.output) + (numbers[r] * params.output_stride + at) + column;
      if (sizeof(T) > 2 && params.channels.out % 2 == 0) {
        store_pack(to, values);
      } else {
        to[0] = values.values[0];
        if (column + 1 < left) to[1] = values.values[1];
      }
    }
  }
}

/// Exchanges four words among the lanes 4, 8 and 12 apart, as a 4 x 4 matrix is transposed.
__device__ __forceinline__ void transpose_words(uint32_t (&words)[4]) {
#pragma unroll
  for (int step = 1; step < 4; step *= 2) {
    const bool is_upper = (lane_id() & 4 * step) != 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if ((i & step) != 0) continue;
      const uint32_t got =
          __shfl_xor_sync(all_lanes, is_upper ? words[i] : words[i + step], 4 * step);
      words[i] = is_upper ? got : words[i];
      words[i + step] = is_upper ? words[i + step] : got;
    }
  }
}

/// As write_twos, for an even number of 16-bit channels. Lanes first exchange their values, so that
/// half a warp stores a run of one row. That makes a third as many requests to the L2 cache.
template <class T, int Sums>
__device__ __forceinline__ void write_runs(const ImplicitGemmParams& params,
                                           const float (&sums)[Sums], int2 rows, int group,
                                           int first_column) {
  const int left = params.channels.out - first_column;
  const int at = group * params.channels.out + first_column;
  const auto* bias = static_cast<const T*>(params.bias);
#pragma unroll
  for (int column = 0; column < 2 * Sums; column += column_run) {
    if (column >= left) break;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      uint32_t words[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int own = at + min(column + 8 * i + lane_id() % 4 * 2, left - 2);
        const float* two = sums + column / 2 + 4 * i + 2 * r;
        Pack<T, 2> values;
        downcast_pair(two[0] + (bias != nullptr ? upcast(bias[own]) : 0.0F),
                      two[1] + (bias != nullptr ? upcast(bias[own + 1]) : 0.0F), values.values);
        words[i] = same_bits<uint32_t>(values);
      }
      transpose_words(words);
      const int own = column + lane_id() % 16 * 2;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int32_t row =
            __shfl_sync(all_lanes, r == 0 ? rows.x : rows.y, lane_id() / 16 * 16 + 4 * i);
        T* to = static_cast<T*>(params.output) + (row * params.output_stride + at) + own;
        if (row >= 0 && own < left) *reinterpret_cast<uint32_t*>(to) = words[i];
      }
    }
  }
}

/// Writes a thread's sums of one band, which belong to two rows. A negative row is left out.
template <class T, int Sums, class Residuals>
__device__ __forceinline__ void write_rows(const ImplicitGemmParams& params,
                                           const SumOf<T> (&sums)[Sums], int2 rows, int group,
                                           int first_column, const Residuals& residual_of) {
  if (permutes_columns(params.channels)) {
    return write_eights<T>(params, sums, rows, group, first_column, residual_of);
  }
  if constexpr (sizeof(T) == 2) {
    if (params.channels.out % 2 == 0) return write_runs<T>(params, sums, rows, group, first_column);
  }
  write_twos<T>(params, sums, rows, group, first_column);
}

}  // namespace plait::detail::conv::cuda
