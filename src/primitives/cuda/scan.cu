// The prefix sum on the GPU, by CUB's DeviceScan.
#include "primitives/scan.hpp"

#include <cub/device/device_scan.cuh>

#include "core/cuda/launch.cuh"

namespace plait::detail::cuda {

void exclusive_scan(const Operation& op, int64_t* values, int64_t count) {
  if (count == 0) return;
  size_t bytes = 0;
  const auto scan = [&](void* scratch) {
    check(op.name(), plait_cub::cub::DeviceScan::ExclusiveSum(scratch, bytes, values, values, count,
                                                              op.stream()));
  };
  scan(nullptr);
  scan(op.scratch<uint8_t>(static_cast<int64_t>(bytes)).data());
}

}  // namespace plait::detail::cuda
