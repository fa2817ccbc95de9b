// The GPU's convolution kernels, and the choice among them. This header needs no CUDA headers.
#pragma once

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
  /// The columns in a block: 32, 64, 128 or 256. Each kind takes the nearest width that it has.
  int width;

  friend bool operator==(const ConvKernel&, const ConvKernel&) = default;
};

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

// The tiled kernels. They read only a row's first input under each tap.
void multiply_fma(const Operation& op, const ImplicitGemm& product, int width);
void multiply_fma(const Operation& op, const Wgrad& product, int width);
void multiply_mma(const Operation& op, const ImplicitGemm& product, int width);
void multiply_mma(const Operation& op, const Wgrad& product, int width);
void multiply_wgmma(const Operation& op, const ImplicitGemm& product, int width);
void multiply_wgmma(const Operation& op, const Wgrad& product, int width);
void multiply_bf16x3(const Operation& op, const ImplicitGemm& product, int width);
void multiply_bf16x3(const Operation& op, const Wgrad& product, int width);
/// Runs the warp-specialized kernel, which multiply_wgmma uses for the 16-bit types at widths of 64
/// and 128.
void multiply_warp_specialized(const Operation& op, const ImplicitGemm& product, int width);

}  // namespace plait::detail::conv::cuda
