// Programmatic dependent launch (PDL), which lets a kernel start while the one before it is ending.
// Before sm_90 the device functions do nothing.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/cuda/target.hpp"

namespace plait::detail::cuda {

/// Lets the next kernel start, once every block of this one has called it or ended.
__device__ __forceinline__ void pdl_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Waits for the earlier kernels to finish. A kernel started by launch_pdl must call it before it
/// reads or overwrites what any of them touches.
__device__ __forceinline__ void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Launches a kernel that may start early. Code built for a target without PDL cannot wait, so it
/// is launched in the usual way.
template <class... Parameters, class... Arguments>
void launch_pdl(const Operation& op, void (*kernel)(Parameters...), const Grid& grid,
                const Arguments&... arguments) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  launch_with(has_pdl(op) ? &early : nullptr, op, kernel, grid, arguments...);
}

}  // namespace plait::detail::cuda
