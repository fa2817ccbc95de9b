// The parameters of the implicit GEMM's kernels, and the epilogue that writes their output rows.
#pragma once

#include "conv/cuda/operands.cuh"

namespace plait::detail::conv::cuda {

struct ImplicitGemmParams {
  TilesView tiles;
  Channels channels;
  AlignedRows input;
  const char* weights;
  PackedWeights packing;
  const void* bias;
  void* output;
  /// A work counter that starts at 0. The blocks of a persistent kernel take their next work from
  /// it.
  uint32_t* tickets;
};

/// The parameters of one launch, with the scratch memory that they point to.
class ImplicitGemmOperands {
  AlignedCopy input_;
  Array weights_;

 public:
  ImplicitGemmOperands(const Operation& op, const ImplicitGemm& product,
                       const PackedWeights& packing)
      : input_(op, product.input, product.input_rows, product.channels.groups,
               product.channels.in * (packing.parts == 1 ? size_of(product.dtype) : 2),
               packing.parts),
        weights_(pack_weights(op, product, packing)),
        params{product.tiles,  product.channels,
               input_.rows(),  static_cast<const char*>(weights_.data()) + first_weight_tile,
               packing,        product.bias,
               product.output, static_cast<uint32_t*>(weights_.mutable_data())} {}

  const ImplicitGemmParams params;
};

/// Adds the bias and stores `Unit` values at a time. `Unit` must divide a group's output channels.
template <class T, int Unit, int Sums>
__device__ __forceinline__ void write_units(const ImplicitGemmParams& params,
                                            const SumOf<T> (&sums)[Sums], int2 rows, int group,
                                            int first_column) {
  constexpr int count = 8;
  const int own = first_column + lane_id() % 4 * count;
  const int left = params.channels.out - own;
  const int at = group * params.channels.out + own;
  const int32_t numbers[] = {rows.x, rows.y};
#pragma unroll
  for (int run = 0; run < 2 * Sums / column_run; ++run) {
    const int column = run * column_run;
    SumOf<T> bias[count] = {};
    if (params.bias != nullptr) {
#pragma unroll
      for (int c = 0; c < count; ++c) {
        if (column + c / Unit * Unit < left)
          bias[c] = upcast(static_cast<const T*>(params.bias)[at + column + c]);
      }
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      Pack<T, count> values;
#pragma unroll
      for (int c = 0; c < count; c += 2) {
        const auto* pair = &sums[run * 16 + c * 2 + r * 2];
        downcast_pair(pair[0] + bias[c], pair[1] + bias[c + 1], values.values + c);
      }
      T* to =
          static_cast<T*>(params.output) + (numbers[r] * params.channels.all_out() + at) + column;
#pragma unroll
      for (int c = 0; c < count; c += Unit) {
        if (numbers[r] >= 0 && column + c < left)
          store_pack(to + c, load_pack<Unit>(values.values + c));
      }
    }
  }
}

/// Writes a thread's sums of one band, which belong to two rows. A negative row is left out.
template <class T, int Sums>
__device__ __forceinline__ void write_rows(const ImplicitGemmParams& params,
                                           const SumOf<T> (&sums)[Sums], int2 rows, int group,
                                           int first_column) {
  if (params.channels.out % 8 == 0)
    return write_units<T, 8>(params, sums, rows, group, first_column);
  if (params.channels.out % 2 == 0)
    return write_units<T, 2>(params, sums, rows, group, first_column);
  write_units<T, 1>(params, sums, rows, group, first_column);
}

}  // namespace plait::detail::conv::cuda
