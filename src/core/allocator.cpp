// The default allocator and Arena.
#include "plait/allocator.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/cuda/runtime.hpp"

namespace plait {
namespace {

void* allocate_host(std::size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, 64, bytes) != 0) throw std::bad_alloc();
  return data;
}

class DefaultAllocator final : public Allocator {
 public:
  Block allocate(const Request& request) override {
    const std::size_t bytes = std::max<std::size_t>(request.bytes, 1);
    void* data = request.device.is_cuda()
                     ? detail::cuda::allocate(request.device.index(), request.stream, bytes)
                     : allocate_host(bytes);
    return {data, bytes, request.device, request.stream};
  }

  void release(const Block& block) noexcept override {
    if (block.device.is_cuda()) {
      detail::cuda::release(block.device.index(), block.stream, block.data);
    } else {
      std::free(block.data);
    }
  }
};

/// Returns a number for the calling thread if `stream` is cudaStreamPerThread, and otherwise 0.
/// That one handle stands for a different stream on each thread.
std::uint64_t thread_of(Stream stream) {
  constexpr std::uintptr_t per_thread_handle = 2;
  if (reinterpret_cast<std::uintptr_t>(stream) != per_thread_handle) return 0;
  static std::atomic<std::uint64_t> threads = 0;
  thread_local const std::uint64_t number = ++threads;
  return number;
}

}  // namespace

Allocator& default_allocator() {
  static auto* const allocator = new DefaultAllocator;  // outlives arrays with static storage
  return *allocator;
}

Arena::~Arena() { trim(); }

Block Arena::allocate(const Request& request) {
  // A quarter to spare lets a slightly larger frame reuse the block.
  const std::size_t padded = request.bytes + request.bytes / 4 + 256;
  const std::uint64_t thread = thread_of(request.stream);
  {
    const std::scoped_lock lock(mutex_);
    Entry* best = nullptr;
    for (Entry& entry : entries_) {
      const Block& block = entry.block;
      const bool fits = !entry.in_use && block.device == request.device &&
                        block.stream == request.stream && entry.thread == thread &&
                        block.bytes >= request.bytes;
      if (fits && (best == nullptr || block.bytes < best->block.bytes)) best = &entry;
    }
    if (best != nullptr) {
      best->in_use = true;
      return best->block;
    }
  }
  const Dims shape{static_cast<std::int64_t>(padded)};
  const Request larger{request.device, request.stream, DType::uint8, shape, padded, false};
  Block block;
  try {
    block = upstream_.allocate(larger);
  } catch (const std::bad_alloc&) {
    trim();
    block = upstream_.allocate(larger);
  }
  const std::scoped_lock lock(mutex_);
  entries_.push_back({block, thread, true});
  return block;
}

void Arena::release(const Block& block) noexcept {
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.block.data == block.data && entry.block.device == block.device) entry.in_use = false;
  }
}

std::size_t Arena::reserved_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  for (const Entry& entry : entries_) bytes += entry.block.bytes;
  return bytes;
}

void Arena::trim() noexcept {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) {
    if (!entry.in_use) upstream_.release(entry.block);
    return !entry.in_use;
  });
}

}  // namespace plait
