// The CUDA runtime, for code that is compiled without CUDA's headers.
// runtime.cu and devices.cu implement it; in a build without CUDA, absent.cpp does.
#pragma once

#include <cstddef>

#include "plait/device.hpp"

namespace plait::detail::cuda {

/// Why no GPU can be used, or null if one can.
const char* unavailable_reason();

/// Throws a ValueError, with the reason, unless GPU number `device` exists and is supported.
void expect_supported(int device);

/// Makes a context of `device` current on this thread. If that changed anything it returns true,
/// and leave_device must follow.
bool enter_device(int device) noexcept;
/// Restores the thread's earlier context, or its lack of one.
void leave_device() noexcept;

/// Allocates and releases GPU memory in stream order. `allocate` throws std::bad_alloc.
void* allocate(int device, Stream stream, std::size_t bytes);
void release(int device, Stream stream, void* data) noexcept;

/// Waits for the stream. Refuses one that is being captured, leaving the capture valid.
void synchronize(const char* operation, Stream stream);
/// Waits for every stream of the device.
void synchronize_device(int device) noexcept;

/// Copies from the host to the GPU. The host memory may be reused on return. Up to 32 kB are sent
/// without waiting, and can be captured in a graph.
void upload(const char* operation, Stream stream, void* to, const void* from, std::size_t bytes);
/// Copies from the GPU to the host, and waits until the copy has finished.
void download(const char* operation, Stream stream, void* to, const void* from, std::size_t bytes);

/// Selects a GPU for a scope. For the CPU it does nothing.
class DeviceScope {
 public:
  explicit DeviceScope(Device device)
      : entered_(device.is_cuda() && enter_device(device.index())) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (entered_) leave_device();
  }

 private:
  bool entered_;
};

}  // namespace plait::detail::cuda
