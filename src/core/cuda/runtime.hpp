// The CUDA runtime, for code that is compiled without CUDA's headers.
// runtime.cu implements it; in a build without CUDA, absent.cpp does.
#pragma once

#include <cstddef>

#include "plait/device.hpp"

namespace plait::detail::cuda {

/// Why no GPU can be used, or null if one can.
const char* unavailable_reason();

/// Makes `device` current on this thread, and returns the one that was.
int exchange_device(int device) noexcept;

/// Stream-ordered memory. `allocate` throws std::bad_alloc.
void* allocate(int device, Stream stream, std::size_t bytes);
void release(int device, Stream stream, void* data) noexcept;

/// Waits for the stream. Refuses one that is being captured, leaving the capture valid.
void synchronize(const char* operation, Stream stream);
/// Waits for every stream of the device.
void synchronize_device(int device) noexcept;

/// The host memory may be reused on return. Up to 32 kB go without waiting and can be captured.
void upload(const char* operation, Stream stream, void* to, const void* from, std::size_t bytes);
/// Finished on return.
void download(const char* operation, Stream stream, void* to, const void* from, std::size_t bytes);

/// Selects a GPU for a scope. For the CPU it does nothing.
class DeviceScope {
 public:
  explicit DeviceScope(Device device)
      : previous_(device.is_cuda() ? exchange_device(device.index()) : -1),
        changed_(device.is_cuda() && previous_ != device.index()) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (changed_) exchange_device(previous_);
  }

 private:
  int previous_;
  bool changed_;
};

}  // namespace plait::detail::cuda
