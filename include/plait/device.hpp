// Where memory lives and work runs.
#pragma once

struct CUstream_st;

namespace plait {

/// The same type as cudaStream_t. Null is CUDA's default stream.
using Stream = CUstream_st*;

class Device {
 public:
  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {true, index}; }

  constexpr bool is_cuda() const { return is_cuda_; }
  constexpr int index() const { return index_; }
  friend constexpr bool operator==(Device, Device) = default;

 private:
  constexpr Device(bool is_cuda, int index) : is_cuda_(is_cuda), index_(index) {}

  bool is_cuda_ = false;
  int index_ = 0;
};

/// The number of usable GPUs: 0 in a build without CUDA or on a machine without a driver.
int cuda_device_count();

}  // namespace plait
