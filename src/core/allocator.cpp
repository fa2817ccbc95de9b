#include "plait/allocator.hpp"

#include <algorithm>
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

}  // namespace

Allocator& default_allocator() {
  static auto* const allocator = new DefaultAllocator;  // outlives arrays with static storage
  return *allocator;
}

Arena::~Arena() { trim(); }

Block Arena::allocate(const Request& request) {
  // A quarter to spare lets a slightly larger frame reuse the block.
  const std::size_t padded = request.bytes + request.bytes / 4 + 256;
  {
    const std::scoped_lock lock(mutex_);
    auto best = unused_.end();
    for (auto block = unused_.begin(); block != unused_.end(); ++block) {
      const bool fits = block->device == request.device && block->stream == request.stream &&
                        block->bytes >= request.bytes;
      if (fits && (best == unused_.end() || block->bytes < best->bytes)) best = block;
    }
    if (best != unused_.end()) {
      const Block found = *best;
      unused_.erase(best);
      return found;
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
  reserved_bytes_ += block.bytes;
  unused_.reserve(++blocks_);  // so that release cannot fail
  return block;
}

void Arena::release(const Block& block) noexcept {
  const std::scoped_lock lock(mutex_);
  unused_.push_back(block);
}

std::size_t Arena::reserved_bytes() const {
  const std::scoped_lock lock(mutex_);
  return reserved_bytes_;
}

void Arena::trim() noexcept {
  const std::scoped_lock lock(mutex_);
  for (const Block& block : unused_) {
    upstream_.release(block);
    reserved_bytes_ -= block.bytes;
    --blocks_;
  }
  unused_.clear();
}

}  // namespace plait
