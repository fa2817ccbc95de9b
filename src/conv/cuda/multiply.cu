// Dispatches an implicit GEMM or a weight gradient to the chosen GPU kernel.
#include "conv/cuda/kernels.hpp"

namespace plait::detail::conv::cuda {

bool takes_packed_weights(const Operation& op, const ImplicitGemm& product) {
  return product.next == nullptr && choose_kernel(product, has_wgmma(op)).kind != MmaKind::direct;
}

bool takes_shortcut(const Operation& op, const ImplicitGemm& product, int channels) {
  const ConvKernel kernel = choose_kernel(product, has_wgmma(op));
  return kernel.kind == MmaKind::wgmma && size_of(product.dtype) == 2 && kernel.width >= 64 &&
         product.channels.groups == 1 && product.channels.out % 8 == 0 && channels % 8 == 0;
}

void multiply(const Operation& op, const ImplicitGemm& product, ConvKernel kernel) {
  if (kernel.kind == MmaKind::direct) return multiply_direct(op, product);
  PackedGemm packed{product, layout_for(product, kernel)};
  Array weights;
  if (product.packed_weights == nullptr) {
    weights = pack_weights(op, product, packed.layout);
    packed.packed_weights = weights.data();
    packed.tickets =
        reinterpret_cast<uint32_t*>(weights.mutable_data<uint8_t>() + weights.size()) - 1;
  }
  switch (kernel.kind) {
    case MmaKind::fma: multiply_fma(op, packed); break;
    case MmaKind::mma: multiply_mma(op, packed); break;
    case MmaKind::wgmma: multiply_wgmma(op, packed); break;
    default: multiply_bf16x3(op, packed);
  }
  if (product.next != nullptr) multiply_direct(op, product, true);
}

void multiply(const Operation& op, const Wgrad& product, ConvKernel kernel) {
  switch (kernel.kind) {
    case MmaKind::direct: multiply_direct(op, product); break;
    case MmaKind::fma: multiply_fma(op, product, kernel.width); break;
    case MmaKind::mma: multiply_mma(op, product, kernel.width); break;
    case MmaKind::wgmma: multiply_wgmma(op, product, kernel.width); break;
    case MmaKind::bf16x3: multiply_bf16x3(op, product, kernel.width); break;
  }
}

void multiply(const Operation& op, const ImplicitGemm& product) {
  multiply(op, product, choose_kernel(product, has_wgmma(op)));
}

void multiply(const Operation& op, const Wgrad& product) {
  multiply(op, product, choose_kernel(product, has_wgmma(op)));
}

}  // namespace plait::detail::conv::cuda
