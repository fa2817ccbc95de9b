// What every .cu file needs of the runtime: error checks, device limits and launches.
#pragma once

#include <cuda_runtime.h>

#include "core/cuda/limits.hpp"
#include "core/operation.hpp"

namespace plait::detail::cuda {

/// Throws if `status` is an error, after clearing it so that the next call starts clean.
void check(const char* operation, cudaError_t status);

/// Refuses a stream that is being captured. Call it before queueing work that will be waited for.
void expect_waitable(const char* operation, Stream stream);

/// The multiprocessors that the operation's stream may use. A green context has only some of the
/// device's, and a cooperative launch must not count on more.
int usable_multiprocessors(const Operation& op);

/// The size of a kernel's fixed layout of shared memory. A layout that is too large for some GPU on
/// which the kernel may be launched does not compile.
template <class Layout, int Limit = portable_shared_bytes>
constexpr size_t shared_size() {
  static_assert(sizeof(Layout) <= Limit, "the kernel does not fit the shared memory of a GPU");
  return sizeof(Layout);
}

/// For __launch_bounds__: `wanted` blocks of `threads`, or as many as a multiprocessor of the
/// target has threads for.
constexpr int launchable_blocks(int threads, int wanted) {
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
  return min(wanted, 2048 / threads);
#else
  return min(wanted, 1536 / threads);
#endif
}

/// The configuration of one kernel launch.
struct Grid {
  static constexpr int64_t max_blocks = INT32_MAX;
  static constexpr int64_t max_layers = 65535;

  int64_t blocks;
  int threads;
  /// Dynamic shared memory: a shared_size, or a size planned from the device's limits.
  size_t shared_bytes = 0;
  /// Whether the launch is cooperative: all blocks run at once, so they can wait for each other.
  bool cooperative = false;
  /// The grid's second dimension.
  int64_t layers = 1;
};

/// Lets `kernel` have that much dynamic shared memory, or throws a DeviceError that names the GPU.
void reserve_shared_memory(const Operation& op, const void* kernel, size_t bytes);

/// Launches on the operation's stream, with one launch attribute or none.
template <class... Parameters, class... Arguments>
void launch_with(cudaLaunchAttribute* attribute, const Operation& op, void (*kernel)(Parameters...),
                 const Grid& grid, const Arguments&... arguments) {
  if (grid.shared_bytes > 0) {
    reserve_shared_memory(op, reinterpret_cast<const void*>(kernel), grid.shared_bytes);
  }
  const cudaLaunchConfig_t config{
      dim3(grid.blocks, grid.layers), dim3(grid.threads), grid.shared_bytes, op.stream(), attribute,
      attribute != nullptr ? 1U : 0U};
  check(op.name(), cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// Launches `kernel` on the operation's stream, and throws if that fails.
template <class... Parameters, class... Arguments>
void launch(const Operation& op, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  launch_with(grid.cooperative ? &cooperative : nullptr, op, kernel, grid, arguments...);
}

}  // namespace plait::detail::cuda
