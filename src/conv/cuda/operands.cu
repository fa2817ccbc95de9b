#include "conv/cuda/operands.cuh"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::cuda {
namespace {

struct PadGroups {
  const uint16_t* from;
  uint16_t* to;
  int width;
  int pieces;

  __device__ void operator()(int64_t i) const {
    constexpr int count = piece_bytes / sizeof(uint16_t);
    const int64_t group = i / pieces;
    const auto first = static_cast<int>(i - group * pieces) * count;
    Pack<uint16_t, count> piece{};
#pragma unroll
    for (int c = 0; c < count; ++c) {
      if (first + c < width) piece.values[c] = from[group * width + first + c];
    }
    piece.store(to + i * count);
  }
};

/// One piece. T is any type of the weights' size.
template <class T>
struct PackPiece {
  Weights weights;
  Channels channels;
  WeightImages images;
  int taps;
  char* to;

  __device__ void operator()(int64_t i) const {
    constexpr int count = piece_bytes / sizeof(T);
    const int pieces = images.chunk_bytes / piece_bytes;
    const int64_t image = i / (images.width * pieces);
    const auto within = static_cast<int>(i - image * images.width * pieces);
    const int row = within / pieces;
    const int piece = within % pieces;
    const int64_t matrix = image / images.chunks;
    const int64_t block = matrix / taps;
    const int64_t group = block / images.columns;
    const auto in = static_cast<int>((image - matrix * images.chunks) * pieces + piece) * count;
    const int out = static_cast<int>(block - group * images.columns) * images.width +
                    row / column_run * column_run + row % 8 / 2 * 8 + row % column_run / 8 * 2 +
                    row % 2;
    Pack<T, count> values{};
#pragma unroll
    for (int c = 0; c < count; ++c) {
      if (in + c < channels.in && out < channels.out) {
        values.values[c] = weights.at<T>(matrix - block * taps, group, in + c, out);
      }
    }
    const uint32_t offset = images.chunk_bytes == 64 ? Swizzled<1, 64>::offset(row, piece)
                                                     : Swizzled<1, 128>::offset(row, piece);
    values.store(reinterpret_cast<T*>(to + image * images.width * images.chunk_bytes + offset));
  }
};

}  // namespace

PiecedCopy::PiecedCopy(const Operation& op, const void* data, int64_t rows, int groups,
                       int group_bytes) {
  const int pieces = ceil_div(group_bytes, piece_bytes);
  const int padded = pieces * piece_bytes;
  if (padded != group_bytes || !is_aligned(data)) {
    copy_ = op.scratch<uint16_t>(rows * groups * padded / 2);
    for_each(op, rows * groups * pieces,
             PadGroups{static_cast<const uint16_t*>(data), copy_.data(), group_bytes / 2, pieces});
    data = copy_.data();
  }
  rows_ = {static_cast<const char*>(data), groups * padded, padded};
}

Array pack_weights(const Operation& op, const GatherProduct& product, const WeightImages& images) {
  const int taps = product.tiles.taps;
  const int64_t count = int64_t{product.channels.groups} * images.columns * taps * images.chunks;
  Array packed = op.scratch(DType::uint8, {count, int64_t{images.width} * images.chunk_bytes});
  const auto pack = [&]<class T>(T) {
    for_each(op, packed.size() / piece_bytes,
             PackPiece<T>{product.weights, product.channels, images, taps,
                          static_cast<char*>(packed.mutable_data())});
  };
  switch (product.dtype) {
    case DType::float64: pack(uint64_t{}); break;
    case DType::float32: pack(uint32_t{}); break;
    default: pack(uint16_t{});
  }
  return packed;
}

}  // namespace plait::detail::cuda
