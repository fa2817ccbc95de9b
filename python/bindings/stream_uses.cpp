#include "stream_uses.hpp"

#include "core/cuda/runtime.hpp"

namespace plait::python {

namespace cuda = detail::cuda;

StreamUses::~StreamUses() {
  for (const auto& [stream, event] : last_uses_) cuda::wait_quietly(event);
}

bool StreamUses::is_free_to_read(Stream stream) const {
  if (stream == first_) return true;
  const cuda::DeviceScope scope(device_);
  return cuda::is_capturing("record_stream", stream);
}

void StreamUses::record(Stream stream) noexcept {
  constexpr const char* name = "record_stream";
  const std::scoped_lock lock(mutex_);
  if (stream == first_ && last_uses_.empty()) return;
  try {
    const cuda::DeviceScope scope(device_);
    // Captured work runs later, and whoever keeps the graph must keep the object too.
    if (!cuda::is_capturing(name, stream)) last_uses_[stream] = cuda::record_event(name, stream);
  } catch (const std::exception&) {
    cuda::synchronize_device(device_.index());
  }
}

}  // namespace plait::python
