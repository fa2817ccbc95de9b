// The GPU's kernels, and the choice among them. It needs no CUDA headers.
#pragma once

#include "conv/split_k.hpp"
#include "core/cuda/target.hpp"

namespace plait::detail::conv::cuda {

enum class MmaKind : std::uint8_t {
  direct,  ///< no tiles; it serves everything, and suits narrow groups
  fma,     ///< float32 and float64
  mma,     ///< the 16-bit types, and TF32 for a gather product
  wgmma,   ///< the same, on sm_90a
  bf16x3,  ///< float32 at full precision, through wgmma
};

struct ConvKernel {
  MmaKind kind;
  /// Columns in a block: 32, 64, 128 or 256. An engine takes the nearest that it has.
  int width;

  friend bool operator==(const ConvKernel&, const ConvKernel&) = default;
};

/// The narrowest block that holds the channels. Past 256, the widest that pads them no more than
/// 128 does.
inline int block_width(int channels) {
  int width = 32;
  while (width < 256 && width < channels) width *= 2;
  return width == 256 && ceil_div(channels, 128) % 2 == 1 ? 128 : width;
}

/// Cutting floats into thirds is a pass over them. At 64 channels the weight gradient only just
/// repays it, and at 256 the products take under half the time of plain multiply-adds.
inline constexpr int min_channels_for_bf16x3 = 64;

inline ConvKernel choose_kernel(const Channels& channels, DType dtype, int width, bool tensor_cores,
                                bool wgmma) {
  const int64_t matrix = int64_t{channels.in} * channels.out;
  if (matrix < (channels.groups == 1 ? 1 : 16)) return {MmaKind::direct, 0};
  if (tensor_cores) return {wgmma ? MmaKind::wgmma : MmaKind::mma, width};
  const bool wide = min(channels.in, channels.out) >= min_channels_for_bf16x3;
  return {wgmma && wide && dtype == DType::float32 ? MmaKind::bf16x3 : MmaKind::fma, width};
}

inline ConvKernel choose_kernel(const ImplicitGemm& product, bool wgmma) {
  const bool tensor_cores =
      size_of(product.dtype) == 2 || (product.tf32 && product.dtype == DType::float32);
  return choose_kernel(product.channels, product.dtype, block_width(product.channels.out),
                       tensor_cores, wgmma);
}

inline ConvKernel choose_kernel(const Wgrad& product, bool wgmma) {
  const Channels& channels = product.channels;
  const int width = min(block_width(channels.out), 2 * block_width(channels.in));
  // wgmma has at least 64 rows.
  return choose_kernel(channels, product.dtype, width, size_of(product.dtype) == 2,
                       wgmma && width > 32);
}

void multiply(const Operation& op, const ImplicitGemm& product, ConvKernel kernel);
void multiply(const Operation& op, const Wgrad& product, ConvKernel kernel);

/// With `only_chained`, it writes just the rows that have several inputs under one tap.
void multiply_direct(const Operation& op, const ImplicitGemm& product, bool only_chained = false);
void multiply_direct(const Operation& op, const Wgrad& product);

// The tiled kernels. They read only a row's first input under each tap.
void multiply_fma(const Operation& op, const ImplicitGemm& product, int width);
void multiply_fma(const Operation& op, const Wgrad& product, int width);
void multiply_mma(const Operation& op, const ImplicitGemm& product, int width);
void multiply_mma(const Operation& op, const Wgrad& product, int width);
void multiply_wgmma(const Operation& op, const ImplicitGemm& product, int width);
void multiply_wgmma(const Operation& op, const Wgrad& product, int width);
void multiply_bf16x3(const Operation& op, const ImplicitGemm& product, int width);
void multiply_bf16x3(const Operation& op, const Wgrad& product, int width);
/// What multiply_wgmma runs for the 16-bit types, at widths of 64 and 128.
void multiply_warp_specialized(const Operation& op, const ImplicitGemm& product, int width);

}  // namespace plait::detail::conv::cuda
