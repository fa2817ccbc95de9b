// The runtime of a build without CUDA. Context::cuda refuses, so no GPU work gets this far.
#include "core/cuda/limits.hpp"
#include "core/cuda/runtime.hpp"
#include "core/cuda/streams.hpp"
#include "core/message.hpp"

namespace plait {

int cuda_device_count() { return 0; }

namespace detail::cuda {

const char* unavailable_reason() {
  return "this build of Plait has no CUDA; install it again with nvcc on the PATH";
}

void expect_supported(int) { fail("cannot use a GPU", unavailable_reason()); }

const DeviceLimits& limits_of(Device) { fail("device limits", unavailable_reason()); }

bool enter_device(int) noexcept { return false; }

void leave_device() noexcept {}

void* allocate(int, Stream, std::size_t) { fail("allocate", unavailable_reason()); }

void release(int, Stream, void*) noexcept {}

void synchronize(const char* operation, Stream) { fail(operation, unavailable_reason()); }

void synchronize_device(int) noexcept {}

void upload(const char* operation, Stream, void*, const void*, std::size_t) {
  fail(operation, unavailable_reason());
}

void download(const char* operation, Stream, void*, const void*, std::size_t) {
  fail(operation, unavailable_reason());
}

OwnedStream make_stream(const char* operation) { fail(operation, unavailable_reason()); }

bool is_capturing(const char*, Stream) { return false; }

Event record_event(const char* operation, Stream) { fail(operation, unavailable_reason()); }

bool has_happened(const char*, const Event&) { return true; }

void wait_for(const char*, const Event&) {}

void wait_quietly(const Event&) noexcept {}

Device device_holding(const void*) { return Device::cpu(); }

}  // namespace detail::cuda
}  // namespace plait
