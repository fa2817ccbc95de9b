// The kernels that pad rows, split them into bf16x3 and pack weights. A thread writes one piece of
// 16 bytes, or its three bf16x3 parts.
#include "conv/bf16x3.hpp"
#include "conv/cuda/operands.cuh"
#include "primitives/loop_list.hpp"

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

/// Writes one piece of the packed weights.
struct PackPiece {
  Weights weights;
  Channels channels;
  WeightLayout layout;
  int taps;
  DType dtype;
  bool from_float32;
  char* to;
  const float* scale = nullptr;

  int64_t pieces() const {
    return int64_t{channels.groups} * layout.columns * taps * layout.chunks * layout.width *
           (layout.chunk_bytes / piece_bytes);
  }

  /// A piece's weights: `count` input channels from `first` on.
  struct Source {
    int64_t tap;
    int64_t group;
    int first;
    int out;
  };

  template <class T, int Count>
  __device__ Pack<T, Count> read(Source source) const {
    const int first = source.first * Count;
    Pack<T, Count> values{};
#pragma unroll
    for (int c = 0; c < Count; ++c) {
      if (first + c < channels.in && source.out < channels.out) {
        values.values[c] = weights.at<T>(source.tap, source.group, first + c, source.out);
      }
    }
    return values;
  }

  template <class T>
  __device__ void copy(Source source, char* place) const {
    store_pack(reinterpret_cast<T*>(place), read<T, full_pack<T>>(source));
  }

  /// Scales and rounds the weights to a 16-bit type.
  template <class T>
  __device__ void round(Source source, char* place) const {
    Pack<float, 8> floats;
    if (from_float32) {
      floats = read<float, 8>(source);
    } else {
      const Pack<T> given = read<T, 8>(source);
#pragma unroll
      for (int c = 0; c < 8; ++c) floats.values[c] = upcast(given.values[c]);
    }
    const bool scales = scale != nullptr && source.out < channels.out;
    const float factor = scales ? scale[source.out] : 1;
    Pack<T> values;
#pragma unroll
    for (int c = 0; c < 8; c += 2) {
      downcast_pair(floats.values[c] * factor, floats.values[c + 1] * factor, values.values + c);
    }
    store_pack(reinterpret_cast<T*>(place), values);
  }

  __device__ void operator()(int64_t i) const {
    const uint32_t width = layout.width;
    const uint32_t across = layout.chunk_bytes / piece_bytes;
    // A tile has a multiple of 128 pieces, and 2^32 times as many would not fit in memory.
    const uint32_t tile = static_cast<uint32_t>(i / 128) / (width * across / 128);
    const auto within = static_cast<uint32_t>(i - int64_t{tile} * width * across);
    // Neighbouring threads read neighbouring weights, and each two of them write a whole sector.
    const bool by_column = weights.in_stride != 1;
    const uint32_t column = by_column ? within / 2 % width : within / across;
    const uint32_t piece = by_column ? within / 2 / width * 2 + within % 2 : within % across;
    const uint32_t permuted = column / column_run * column_run + column % 8 / 2 * 8 +
                              column % column_run / 8 * 2 + column % 2;
    const uint32_t row = permutes_columns(channels) ? permuted : column;
    const uint32_t matrix = tile / layout.chunks;
    const uint32_t block = matrix / taps;
    const uint32_t group = block / layout.columns;
    const Source source{matrix - block * taps, group,
                        static_cast<int>((tile - matrix * layout.chunks) * across + piece),
                        static_cast<int>((block - group * layout.columns) * width + column)};
    const int tile_bytes = layout.width * layout.chunk_bytes;
    char* place = to + int64_t{tile} * layout.parts * tile_bytes +
                  (layout.chunk_bytes == 64 ? Swizzled<1, 64>::offset(row, piece)
                                            : Swizzled<1, 128>::offset(row, piece));
    if (layout.parts == bf16x3_parts) {
      store_bf16x3(read<float, 8>(source).values, place, tile_bytes);
    } else if (from_float32 || scale != nullptr) {
      dtype == DType::float16 ? round<Float16>(source, place) : round<BFloat16>(source, place);
    } else if (dtype == DType::float64) {
      copy<uint64_t>(source, place);
    } else {
      dtype == DType::float32 ? copy<uint32_t>(source, place) : copy<uint16_t>(source, place);
    }
  }
};

/// The same, with one more step that clears the piece after the weights.
struct PackPieceOrClear {
  PackPiece pack;
  int64_t pieces;

  __device__ void operator()(int64_t i) const {
    if (i < pieces) return pack(i);
    store_pack(pack.to + pieces * pack.layout.parts * piece_bytes, Pack<char>{});
  }
};

PackPiece packing_of(const ImplicitGemm& product, const WeightLayout& layout) {
  return {product.weights, product.channels,       layout, product.tiles.taps,
          product.dtype,   product.rounds_weights, nullptr};
}

}  // namespace

AlignedCopy::AlignedCopy(const Operation& op, const void* data, int64_t rows, int groups,
                         int group_bytes, int parts) {
  int pieces = ceil_div(group_bytes, piece_bytes);
  int padded = pieces * piece_bytes;
  if (parts == bf16x3_parts) {
    copy_ = op.scratch<uint16_t>(rows * groups * parts * padded / 2);
    for_each(
        op, rows * groups * pieces,
        SplitIntoBf16x3{static_cast<const float*>(data), reinterpret_cast<char*>(copy_.data()),
                        group_bytes / 2, pieces, padded == group_bytes && is_pack_aligned(data)});
    data = copy_.data();
  } else if (padded != group_bytes || !is_pack_aligned(data)) {
    // Rows of whole sectors are gathered from fewer of them.
    if (pieces > 1) pieces = round_up(pieces, 2);
    padded = pieces * piece_bytes;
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

Array pack_weights(const Operation& op, const ImplicitGemm& product, const WeightLayout& layout) {
  PackPiece pack = packing_of(product, layout);
  Array packed = op.scratch(DType::uint8, {(pack.pieces() * layout.parts + 1) * piece_bytes});
  pack.to = static_cast<char*>(packed.mutable_data());
  for_each(op, pack.pieces() + 1, PackPieceOrClear{pack, pack.pieces()});
  return packed;
}

std::vector<Array> pack_weights(const Operation& op, std::span<const PackJob> jobs) {
  std::vector<Array> packed;
  packed.reserve(jobs.size());
  LoopList<PackPiece> loops;
  for (const PackJob& job : jobs) {
    ImplicitGemm main = job.product;
    if (job.main_channels > 0) main.channels.in = job.main_channels;
    WeightLayout layout = layout_for(main, choose_kernel(main, has_wgmma(op)));
    if (job.main_channels > 0)
      layout.chunks = ceil_div(2 * job.product.channels.in, layout.chunk_bytes);
    PackPiece pack = packing_of(job.product, layout);
    pack.scale = job.scale;
    packed.push_back(op.result(DType::uint8, {pack.pieces() * layout.parts * piece_bytes}));
    pack.to = static_cast<char*>(packed.back().mutable_data());
    loops.add(pack.pieces(), pack);
  }
  loops.run(op);
  return packed;
}

}  // namespace plait::detail::conv::cuda
