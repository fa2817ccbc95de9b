// The members of Context.
#include "plait/context.hpp"

#include "core/cuda/runtime.hpp"
#include "core/message.hpp"
#include "core/threads.hpp"

namespace plait {

Context Context::cpu(int threads) {
  if (threads < 0) detail::fail("Context::cpu", "threads must not be negative, got ", threads);
  // Scratch is sized by the count, so a runtime that is loaded during a call must not change it.
  if (threads == 0 && !detail::has_openmp()) threads = detail::threads_without_openmp();
  return {Device::cpu(), nullptr, threads};
}

Context Context::cuda(int device, Stream stream) {
  detail::cuda::expect_supported(device);
  return {Device::cuda(device), stream, 0};
}

Context Context::with_allocator(Allocator& allocator) const {
  Context result = *this;
  result.allocator_ = &allocator;
  return result;
}

int Context::threads() const { return threads_ > 0 ? threads_ : detail::default_threads(); }

void Context::synchronize() const {
  if (!device_.is_cuda()) return;
  const detail::cuda::DeviceScope scope(device_);
  detail::cuda::synchronize("Context::synchronize", stream_);
}

}  // namespace plait
