// Devices and streams, which say where memory lies and where work runs.
#pragma once

struct CUstream_st;

namespace plait {

/// The same type as cudaStream_t. Null is CUDA's default stream.
using Stream = CUstream_st*;

/// The CPU, or one CUDA GPU.
class Device {
 public:
  /// Makes the CPU device.
  constexpr Device() = default;
  /// Returns the CPU device.
  static constexpr Device cpu() { return {}; }
  /// Returns GPU number `index`, without checking that it exists.
  static constexpr Device cuda(int index = 0) { return {true, index}; }

  /// Returns whether this is a GPU.
  constexpr bool is_cuda() const { return is_cuda_; }
  /// Returns the GPU's number, or 0 for the CPU.
  constexpr int index() const { return index_; }
  /// Returns whether two devices are the same.
  friend constexpr bool operator==(Device, Device) = default;

 private:
  constexpr Device(bool is_cuda, int index) : is_cuda_(is_cuda), index_(index) {}

  bool is_cuda_ = false;
  int index_ = 0;
};

/// Returns the number of GPUs that CUDA sees: 0 in a build without CUDA or without a driver.
int cuda_device_count();

}  // namespace plait
