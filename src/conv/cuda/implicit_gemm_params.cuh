// What the kernels of a gather product are given, and how they write its rows.
#pragma once

#include "conv/cuda/operands.cuh"

namespace plait::detail::cuda {

struct GatherJob {
  TilesView tiles;
  Channels channels;
  PiecedRows input;
  const char* weights;
  WeightImages images;
  const void* bias;
  void* output;
  /// Starts at 0. A kernel whose blocks stay takes its work by these numbers.
  uint32_t* tickets;
};

/// A job and its memory.
class GatherOperands {
  PiecedCopy input_;
  Array weights_;

 public:
  GatherOperands(const Operation& op, const GatherProduct& product, const WeightImages& images)
      : input_(op, product.input, product.input_rows, product.channels.groups,
               product.channels.in * (images.parts == 1 ? size_of(product.dtype) : 2),
               images.parts),
        weights_(pack_weights(op, product, images)),
        job{product.tiles,  product.channels,
            input_.rows(),  static_cast<const char*>(weights_.data()) + first_image,
            images,         product.bias,
            product.output, static_cast<uint32_t*>(weights_.mutable_data())} {}

  const GatherJob job;
};

/// `Unit` values are stored at a time, and it divides the group's width.
template <class T, int Unit, int Sums>
__device__ __forceinline__ void write_units(const GatherJob& job, const SumOf<T> (&sums)[Sums],
                                            int2 rows, int group, int first_column) {
  constexpr int count = 8;
  const int own = first_column + lane_id() % 4 * count;
  const int left = job.channels.out - own;
  const int at = group * job.channels.out + own;
  const int32_t numbers[] = {rows.x, rows.y};
#pragma unroll
  for (int run = 0; run < 2 * Sums / column_run; ++run) {
    const int column = run * column_run;
    SumOf<T> bias[count] = {};
    if (job.bias != nullptr) {
#pragma unroll
      for (int c = 0; c < count; ++c) {
        if (column + c / Unit * Unit < left)
          bias[c] = widen(static_cast<const T*>(job.bias)[at + column + c]);
      }
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      Pack<T, count> values;
#pragma unroll
      for (int c = 0; c < count; c += 2) {
        const auto* pair = &sums[run * 16 + c * 2 + r * 2];
        narrow_pair(pair[0] + bias[c], pair[1] + bias[c + 1], values.values + c);
      }
      T* to = static_cast<T*>(job.output) + (numbers[r] * job.channels.all_out() + at) + column;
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
__device__ __forceinline__ void write_rows(const GatherJob& job, const SumOf<T> (&sums)[Sums],
                                           int2 rows, int group, int first_column) {
  if (job.channels.out % 8 == 0) return write_units<T, 8>(job, sums, rows, group, first_column);
  if (job.channels.out % 2 == 0) return write_units<T, 2>(job, sums, rows, group, first_column);
  write_units<T, 1>(job, sums, rows, group, first_column);
}

}  // namespace plait::detail::cuda
