// What every .cu file needs of the runtime: error checks, device limits and launches.
#pragma once

#include <cuda_runtime.h>

#include "core/operation.hpp"

namespace plait::detail::cuda {

/// Throws for an error, after clearing it so that the next call starts clean.
void check(const char* operation, cudaError_t status);

/// Refuses a stream that is being captured. Call it before queueing work that will be waited for.
void expect_waitable(const char* operation, Stream stream);

struct DeviceLimits {
  int multiprocessors;
  /// The most shared memory that one block can ask for.
  int shared_bytes;
};

const DeviceLimits& limits_of(Device device);

/// Lets `kernel` use all of the device's shared memory. Cheap after the first call.
void allow_all_shared_memory(const Operation& op, const void* kernel);

struct Grid {
  static constexpr int64_t most_blocks = INT32_MAX;
  static constexpr int64_t most_layers = 65535;

  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
  /// All blocks run at once, so that they can wait for each other.
  bool cooperative = false;
  /// The grid's second dimension.
  int64_t layers = 1;
};

template <class... Parameters, class... Arguments>
void launch(const Operation& op, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config{dim3(grid.blocks, grid.layers),
                                  dim3(grid.threads),
                                  grid.shared_bytes,
                                  op.stream(),
                                  &cooperative,
                                  grid.cooperative ? 1U : 0U};
  check(op.name(), cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace plait::detail::cuda
