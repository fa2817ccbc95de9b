// What a GPU offers to a kernel, for code that is compiled without CUDA's headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "plait/device.hpp"

namespace plait::detail::cuda {

/// The oldest compute capability that Plait runs on, as 10 * major + minor.
inline constexpr int min_capability = 80;
/// The shared memory that a block can have on every supported GPU: 99 kB on sm_86, 89 and 120.
inline constexpr int portable_shared_bytes = 101376;
/// The shared memory that a block can have on every GPU that runs sm_90a code.
inline constexpr int hopper_shared_bytes = 232448;

/// The properties of a GPU from which kernels are planned.
struct DeviceLimits {
  int multiprocessors;
  /// The most shared memory that one block can ask for.
  int shared_bytes;
  /// The compute capability, as 10 * major + minor.
  int capability;
  /// 1 if the driver has stream-ordered memory pools, and 0 if not, as on a fractional vGPU.
  int memory_pools;
  /// How many times as fast float32 arithmetic is as float64.
  int float64_ratio;

  /// How many blocks with this much shared memory run at once on the whole GPU, if registers and
  /// threads allow `per_multiprocessor` of them on each multiprocessor.
  std::int64_t resident_blocks(int per_multiprocessor, std::size_t block_bytes) const;
};

/// The limits of a GPU, lowered by the environment variable PLAIT_DEVICE_LIMITS.
const DeviceLimits& limits_of(Device device);

/// Applies a value of PLAIT_DEVICE_LIMITS, such as "shared=101376,multiprocessors=46". No limit
/// rises. A setting that is malformed, or below any supported GPU's, is a ValueError.
DeviceLimits lower_limits(DeviceLimits limits, std::string_view settings);

}  // namespace plait::detail::cuda
