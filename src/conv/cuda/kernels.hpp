// The GPU's convolution kernels, and the choice among them. This header needs no CUDA headers.
#pragma once

#include <vector>

#include "conv/split_k.hpp"
#include "conv/tuning.hpp"
#include "core/cuda/target.hpp"
#include "core/half.hpp"

namespace plait::detail::conv::cuda {

/// The instruction that a kernel multiplies with.
enum class MmaKind : std::uint8_t {
  direct,  ///< no tiles; it serves everything, and suits narrow groups
  fma,     ///< float32 and float64
  mma,     ///< the 16-bit types, and TF32 for the implicit GEMM
  wgmma,   ///< the same, on sm_90a
  bf16x3,  ///< float32 at full precision, through wgmma
};

struct ConvKernel {
  MmaKind kind;
  /// The columns in a block: 32, 64, 96, 128 or 256. Each kind takes the nearest width that it has.
  int width;

  friend bool operator==(const ConvKernel&, const ConvKernel&) = default;
};

inline int round_up(int channels, int width) { return ceil_div(channels, width) * width; }

/// Returns the narrowest block width that holds the channels. It is 256 only where that pads them
/// no more than 128 would.
inline int block_width(int channels) {
  int width = 32;
  while (width < 256 && width < channels) width *= 2;
  return width == 256 && ceil_div(channels, 128) % 2 == 1 ? 128 : width;
}

inline ConvKernel choose_kernel(const Channels& channels, DType dtype, int width, bool tensor_cores,
                                bool wgmma) {
  const int64_t matrix = int64_t{channels.in} * channels.out;
  if (matrix < (channels.groups == 1 ? 1 : min_tiled_group_weights)) return {MmaKind::direct, 0};
  if (tensor_cores) return {wgmma ? MmaKind::wgmma : MmaKind::mma, width};
  const bool wide = min(channels.in, channels.out) >= min_channels_for_bf16x3;
  return {wgmma && wide && dtype == DType::float32 ? MmaKind::bf16x3 : MmaKind::fma, width};
}

/// The choice depends only on the product's type, `tf32` and channels.
inline ConvKernel choose_kernel(const ImplicitGemm& product, bool wgmma) {
  const bool is_half = size_of(product.dtype) == 2;
  const bool tensor_cores = is_half || (product.tf32 && product.dtype == DType::float32);
  const int out = product.channels.out;
  const int width = block_width(out);
  const bool takes_96 = wgmma && is_half && width > 64 && round_up(out, 96) < round_up(out, width);
  return choose_kernel(product.channels, product.dtype, takes_96 ? 96 : width, tensor_cores, wgmma);
}

inline ConvKernel choose_kernel(const Wgrad& product, bool wgmma) {
  const Channels& channels = product.channels;
  const int width = min(block_width(channels.out), 2 * block_width(channels.in));
  // wgmma has at least 64 rows.
  return choose_kernel(channels, product.dtype, width, size_of(product.dtype) == 2,
                       wgmma && width > 32);
}

/// The layout of packed weights: [groups, columns, taps, chunks, parts] tiles, padded with zeros.
/// Each is a Swizzled<width, chunk_bytes>, so it is copied to shared memory as it is. With one
/// part, a run of its rows is the tile of a narrower block.
struct WeightLayout {
  int width;
  int chunk_bytes;
  int columns;
  int chunks;
  int parts;
};

/// The layout that a tiled kernel reads.
inline WeightLayout layout_for(const ImplicitGemm& product, ConvKernel kernel) {
  const bool splits = kernel.kind == MmaKind::bf16x3;
  const int row_bytes = product.channels.in * (splits ? 2 : size_of(product.dtype));
  int width = kernel.width;
  bool is_long = width > 32;
  if (kernel.kind == MmaKind::fma) {
    width = product.dtype == DType::float64 ? 32 : min(width, 64);
    is_long = false;
  } else if (splits) {
    width = clamp(width, 64, 128);
    is_long = width == 128;
  } else if ((width == 96 || width == 128) &&
             (kernel.kind == MmaKind::mma || size_of(product.dtype) == 2)) {
    // Chunks of 128 bytes halve the barriers, but must need no more padding.
    is_long = ceil_div(row_bytes, 64) % 2 == 0;
  }
  const int chunk_bytes = is_long ? 128 : 64;
  return {width, chunk_bytes, ceil_div(product.channels.out, width),
          ceil_div(row_bytes, chunk_bytes), splits ? 3 : 1};
}

/// Whether a product can take packed weights, which it can if a tiled kernel does all of its work.
bool takes_packed_weights(const Operation& op, const ImplicitGemm& product);

/// Whether a product can have a fused epilogue. Its output must be aligned to 16 bytes.
inline bool takes_epilogue(const ImplicitGemm& product) {
  return product.packed_weights != nullptr && product.channels.out % 8 == 0 &&
         product.output_gap % 8 == 0;
}

/// Whether a product with packed weights can have a shortcut of so many channels.
bool takes_shortcut(const Operation& op, const ImplicitGemm& product, int channels);

/// Weights to pack. Of the product, only the weights, `tiles.taps` and what decides the choice of
/// its kernel are read.
struct PackJob {
  ImplicitGemm product;
  /// For a 16-bit product, a factor for each output channel, or null.
  const float* scale = nullptr;
  /// If they are a shortcut's weights, the input channels of the product that has it.
  int main_channels = 0;
};

/// Packs the weights of several products, in one launch for every few dozen.
std::vector<Array> pack_weights(const Operation& op, std::span<const PackJob> jobs);
/// Packs one product's weights for a given kernel. They are followed by a word for its tickets.
Array pack_weights(const Operation& op, const ImplicitGemm& product, const WeightLayout& layout);

/// Calls visit(T{}) with the 16-bit type that `dtype` names.
template <class Visit>
void visit_half_type(DType dtype, const Visit& visit) {
  dtype == DType::float16 ? visit(Float16{}) : visit(BFloat16{});
}

/// Calls visit(T{}) with a type that tensor cores multiply, where float stands for TF32.
template <class Visit>
void visit_tensor_type(DType dtype, const Visit& visit) {
  dtype == DType::float32 ? visit(float{}) : visit_half_type(dtype, visit);
}

/// Runs a product with the given kernel, which lets tests force each one.
void multiply(const Operation& op, const ImplicitGemm& product, ConvKernel kernel);
void multiply(const Operation& op, const Wgrad& product, ConvKernel kernel);

/// Runs the direct kernel. With `only_chained` it writes just the rows that have several inputs
/// under one tap, which a tiled kernel leaves incomplete.
void multiply_direct(const Operation& op, const ImplicitGemm& product, bool only_chained = false);
void multiply_direct(const Operation& op, const Wgrad& product);

/// An implicit GEMM whose weights are packed.
struct PackedGemm : ImplicitGemm {
  WeightLayout layout;
};

// The tiled kernels. They read only a row's first input under each tap.
void multiply_fma(const Operation& op, const PackedGemm& product);
void multiply_fma(const Operation& op, const Wgrad& product, int width);
void multiply_mma(const Operation& op, const PackedGemm& product);
void multiply_mma(const Operation& op, const Wgrad& product, int width);
void multiply_wgmma(const Operation& op, const PackedGemm& product);
void multiply_wgmma(const Operation& op, const Wgrad& product, int width);
void multiply_bf16x3(const Operation& op, const PackedGemm& product);
void multiply_bf16x3(const Operation& op, const Wgrad& product, int width);

/// Whether a product on tensor cores suits the kernel that multiplies several taps in a step.
bool has_short_rows(const PackedGemm& product);
void multiply_short_rows(const Operation& op, const PackedGemm& product);

/// How the two blocks of a cluster divide the work of the warp-specialized kernel.
enum class Division : std::uint8_t {
  none,     ///< There are no clusters. A block has a pair of tiles, which share their weights.
  by_tile,  ///< Each block has one tile of a pair, and the weights are multicast to both.
  by_tap,   ///< Each block has every other tap of one tile (split-K), and writes half of its rows.
};

// The warp-specialized kernel, which multiply_wgmma uses for the 16-bit types from a width of 64.
void multiply_pairs(const Operation& op, const PackedGemm& product);
/// `width` is 128 or 256, and the weights must have chunks of 128 bytes.
void multiply_by_tile(const Operation& op, const PackedGemm& product, int width);
void multiply_by_tap(const Operation& op, const PackedGemm& product);

}  // namespace plait::detail::conv::cuda
