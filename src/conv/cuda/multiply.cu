// Dispatches an implicit GEMM or a weight gradient to the chosen GPU kernel.
#include "conv/cuda/kernels.hpp"

namespace plait::detail::conv::cuda {
namespace {

template <class Product>
void run(const Operation& op, const Product& product, ConvKernel kernel) {
  switch (kernel.kind) {
    case MmaKind::direct: multiply_direct(op, product); break;
    case MmaKind::fma: multiply_fma(op, product, kernel.width); break;
    case MmaKind::mma: multiply_mma(op, product, kernel.width); break;
    case MmaKind::wgmma: multiply_wgmma(op, product, kernel.width); break;
    case MmaKind::bf16x3: multiply_bf16x3(op, product, kernel.width); break;
  }
}

}  // namespace

void multiply(const Operation& op, const ImplicitGemm& product, ConvKernel kernel) {
  run(op, product, kernel);
  if (product.next != nullptr && kernel.kind != MmaKind::direct) {
    multiply_direct(op, product, true);
  }
}

void multiply(const Operation& op, const Wgrad& product, ConvKernel kernel) {
  run(op, product, kernel);
}

void multiply(const Operation& op, const ImplicitGemm& product) {
  multiply(op, product, choose_kernel(product, has_wgmma(op)));
}

void multiply(const Operation& op, const Wgrad& product) {
  multiply(op, product, choose_kernel(product, has_wgmma(op)));
}

}  // namespace plait::detail::conv::cuda
