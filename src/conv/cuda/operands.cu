// The kernels that pad rows, split them into bf16x3 and pack weights. A thread writes one piece of
// 16 bytes, or its three bf16x3 parts.
#include "conv/bf16x3.hpp"
#include "conv/cuda/operands.cuh"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::conv::cuda {
namespace {

/// Copies each group of `width` Units, padded with zeros to whole pieces.
template <class Unit>
struct PadGroups {
  const Unit* from;
  Unit* to;
  int width;
  int pieces;

  __device__ void operator()(int64_t i) const {
    constexpr int count = full_pack<Unit>;
    const int64_t group = i / pieces;
    const auto first = static_cast<int>(i - group * pieces) * count;
    Pack<Unit> piece{};
#pragma unroll
    for (int c = 0; c < count; ++c) {
      if (first + c < width) piece.values[c] = __ldg(from + group * width + first + c);
    }
    store_pack(to + i * count, piece);
  }
};

/// Writes the bf16x3 parts of eight floats as three pieces, `stride` bytes apart.
__device__ void store_bf16x3(const float (&values)[8], char* to, int64_t stride) {
  Pack<BFloat16, 8> pieces[bf16x3_parts];
#pragma unroll
  for (int c = 0; c < 8; ++c) {
    const Bf16x3 split(values[c]);
#pragma unroll
    for (int part = 0; part < bf16x3_parts; ++part) pieces[part].values[c] = split.parts[part];
  }
#pragma unroll
  for (int part = 0; part < bf16x3_parts; ++part) {
    store_pack(reinterpret_cast<BFloat16*>(to + part * stride), pieces[part]);
  }
}

/// Splits each group of `width` floats into three padded runs of bfloat16.
struct SplitIntoBf16x3 {
  const float* from;
  char* to;
  int width;
  int pieces;
  bool whole_pieces;

  __device__ void operator()(int64_t i) const {
    const int64_t group = i / pieces;
    const auto piece = static_cast<int>(i - group * pieces);
    const float* first = from + group * width + piece * 8;
    Pack<float, 8> floats{};
    if (whole_pieces) {
      floats = load_pack<8>(first);
    } else {
#pragma unroll
      for (int c = 0; c < 8; ++c) {
        if (piece * 8 + c < width) floats.values[c] = first[c];
      }
    }
    store_bf16x3(floats.values, to + (group * bf16x3_parts * pieces + piece) * piece_bytes,
                 pieces * piece_bytes);
  }
};

/// Writes one piece of the packed weights. T is an integer of the weights' size, or float to split
/// them into bf16x3.
template <class T>
struct PackPiece {
  Weights weights;
  Channels channels;
  PackedWeights packing;
  int taps;
  char* to;

  __device__ void operator()(int64_t i) const {
    constexpr bool splits = std::is_same_v<T, float>;
    constexpr int count = piece_bytes / (splits ? sizeof(BFloat16) : sizeof(T));
    const int pieces = packing.chunk_bytes / piece_bytes;
    const int64_t tile = i / (packing.width * pieces);
    const auto within = static_cast<int>(i - tile * packing.width * pieces);
    const int row = within / pieces;
    const int piece = within % pieces;
    const int64_t matrix = tile / packing.chunks;
    const int64_t block = matrix / taps;
    const int64_t group = block / packing.columns;
    const auto first = static_cast<int>((tile - matrix * packing.chunks) * pieces + piece) * count;
    const int out = static_cast<int>(block - group * packing.columns) * packing.width +
                    row / column_run * column_run + row % 8 / 2 * 8 + row % column_run / 8 * 2 +
                    row % 2;
    Pack<T, count> values{};
#pragma unroll
    for (int c = 0; c < count; ++c) {
      const int in = first + c;
      if (in < channels.in && out < channels.out) {
        values.values[c] = weights.at<T>(matrix - block * taps, group, in, out);
      }
    }
    const uint32_t offset = packing.chunk_bytes == 64 ? Swizzled<1, 64>::offset(row, piece)
                                                      : Swizzled<1, 128>::offset(row, piece);
    const int tile_bytes = packing.width * packing.chunk_bytes;
    if (i == 0) store_pack(to, Pack<char>{});
    char* place = to + first_weight_tile + tile * packing.parts * tile_bytes + offset;
    if constexpr (splits) {
      store_bf16x3(values.values, place, tile_bytes);
    } else {
      store_pack(reinterpret_cast<T*>(place), values);
    }
  }
};

}  // namespace

AlignedCopy::AlignedCopy(const Operation& op, const void* data, int64_t rows, int groups,
                         int group_bytes, int parts) {
  const int pieces = ceil_div(group_bytes, piece_bytes);
  const int padded = pieces * piece_bytes;
  if (parts == bf16x3_parts) {
    copy_ = op.scratch<uint16_t>(rows * groups * parts * padded / 2);
    for_each(
        op, rows * groups * pieces,
        SplitIntoBf16x3{static_cast<const float*>(data), reinterpret_cast<char*>(copy_.data()),
                        group_bytes / 2, pieces, padded == group_bytes && is_pack_aligned(data)});
    data = copy_.data();
  } else if (padded != group_bytes || !is_pack_aligned(data)) {
    copy_ = op.scratch<uint16_t>(rows * groups * padded / 2);
    const auto pad = [&]<class Unit>(Unit) {
      for_each(
          op, rows * groups * pieces,
          PadGroups<Unit>{static_cast<const Unit*>(data), reinterpret_cast<Unit*>(copy_.data()),
                          group_bytes / int{sizeof(Unit)}, pieces});
    };
    (reinterpret_cast<uintptr_t>(data) | group_bytes) % 4 == 0 ? pad(uint32_t{}) : pad(uint16_t{});
    data = copy_.data();
  }
  rows_ = {static_cast<const char*>(data), groups * parts * padded, padded};
}

Array pack_weights(const Operation& op, const ImplicitGemm& product, const PackedWeights& packing) {
  const int taps = product.tiles.taps;
  const int64_t count = int64_t{product.channels.groups} * packing.columns * taps * packing.chunks;
  const int64_t pieces = count * packing.width * packing.chunk_bytes / piece_bytes;
  Array packed =
      op.scratch(DType::uint8, {first_weight_tile + pieces * packing.parts * piece_bytes});
  const auto pack = [&]<class T>(T) {
    for_each(op, pieces,
             PackPiece<T>{product.weights, product.channels, packing, taps,
                          static_cast<char*>(packed.mutable_data())});
  };
  switch (product.dtype) {
    case DType::float64: pack(uint64_t{}); break;
    case DType::float32: packing.parts == bf16x3_parts ? pack(float{}) : pack(uint32_t{}); break;
    default: pack(uint16_t{});
  }
  return packed;
}

}  // namespace plait::detail::conv::cuda
