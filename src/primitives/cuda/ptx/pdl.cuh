// A kernel that starts while the one before it is ending: programmatic dependent launch.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/cuda/target.hpp"

namespace plait::detail::cuda {

__device__ __forceinline__ void pdl_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A follower calls it before it reads or overwrites what any earlier kernel touches.
__device__ __forceinline__ void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Code that cannot wait is launched in the usual way.
template <class... Parameters, class... Arguments>
void launch_pdl(const Operation& op, void (*kernel)(Parameters...), const Grid& grid,
                const Arguments&... arguments) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  launch_with(has_pdl(op) ? &early : nullptr, op, kernel, grid, arguments...);
}

}  // namespace plait::detail::cuda
