#include "core/cuda/inventory.hpp"
#include "core/cuda/launch.cuh"

// Only nvcc defines this.
#ifndef __CUDA_ARCH_LIST__
#define __CUDA_ARCH_LIST__ 0
#endif

namespace plait::detail::cuda {

std::string describe_build() {
  std::ostringstream out;
  out << CUDART_VERSION / 1000 << '.' << CUDART_VERSION % 1000 / 10 << ", for";
  int previous = 0;
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
    if (architecture != previous) out << (previous > 0 ? ", sm_" : " sm_") << architecture / 10;
    previous = architecture;
  }
  return out.str();
}

std::string describe_device(int device) {
  cudaDeviceProp properties{};
  check("describe_device", cudaGetDeviceProperties(&properties, device));
  std::ostringstream out;
  out << properties.name << ", sm_" << properties.major << properties.minor << ", "
      << Bytes{static_cast<double>(properties.totalGlobalMem)};
  return out.str();
}

}  // namespace plait::detail::cuda
