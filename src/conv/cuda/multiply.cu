#include "conv/cuda/kernels.hpp"

namespace plait::detail::cuda {
namespace {

template <class Product>
void run(const Operation& op, const Product& product, ConvKernel kernel) {
  switch (kernel.engine) {
    case EngineKind::direct: multiply_direct(op, product); break;
    case EngineKind::fma: multiply_fma(op, product, kernel.width); break;
    case EngineKind::mma: multiply_mma(op, product, kernel.width); break;
    case EngineKind::wgmma: multiply_wgmma(op, product, kernel.width); break;
    case EngineKind::thirds: multiply_thirds(op, product, kernel.width); break;
  }
}

}  // namespace

void multiply(const Operation& op, const GatherProduct& product, ConvKernel kernel) {
  run(op, product, kernel);
  if (product.next != nullptr && kernel.engine != EngineKind::direct) {
    multiply_direct(op, product, true);
  }
}

void multiply(const Operation& op, const OuterProduct& product, ConvKernel kernel) {
  run(op, product, kernel);
}

void multiply(const Operation& op, const GatherProduct& product) {
  multiply(op, product, choose_kernel(product, has_wgmma(op)));
}

void multiply(const Operation& op, const OuterProduct& product) {
  multiply(op, product, choose_kernel(product, has_wgmma(op)));
}

}  // namespace plait::detail::cuda
