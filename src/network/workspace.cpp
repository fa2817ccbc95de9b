// Workspace, a best-fit allocator over a slab, and the cache of host slabs.
#include "network/workspace.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "network/tuning.hpp"

namespace plait::detail::network {
namespace {

/// A GPU's widest transaction. Buffers start at multiples of it from the slab's start.
constexpr std::size_t alignment = 256;

}  // namespace

SlabCache::~SlabCache() {
  for (const Block& slab : slabs_) upstream_.release(slab);
}

Block SlabCache::take() {
  const std::scoped_lock lock(mutex_);
  if (slabs_.empty()) return {};
  const Block slab = slabs_.back();
  slabs_.pop_back();
  return slab;
}

void SlabCache::give(const Block& slab) noexcept {
  try {
    const std::scoped_lock lock(mutex_);
    slabs_.push_back(slab);
  } catch (const std::exception&) {
    upstream_.release(slab);
  }
}

Workspace::Workspace(const Context& context, SlabCache& cache, std::size_t expected)
    : device_(context.device()),
      cache_(cache),
      upstream_(device_.is_cuda() ? context.allocator() : cache.upstream()),
      slab_(device_.is_cuda() ? Block{} : cache.take()) {
  if (slab_.bytes >= expected) return;
  if (slab_.data != nullptr) upstream_.release(std::exchange(slab_, {}));
  const std::size_t bytes = expected + expected / workspace_headroom_divisor;
  const Dims shape{static_cast<std::int64_t>(bytes)};
  try {
    slab_ = upstream_.allocate({device_, context.stream(), DType::uint8, shape, bytes, true});
  } catch (const std::bad_alloc&) {
    went_without_ = true;  // this frame may be smaller than the largest so far
  }
}

Workspace::~Workspace() {
  if (slab_.data == nullptr) return;
  device_.is_cuda() ? upstream_.release(slab_) : cache_.give(slab_);
}

Block Workspace::allocate(const Request& request) {
  if (request.device != device_) return default_allocator().allocate(request);
  const std::size_t bytes = (request.bytes / alignment + 1) * alignment;
  std::size_t best = buffers_.size();
  std::size_t best_gap = SIZE_MAX;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const std::size_t gap = buffers_[i].begin - (i == 0 ? 0 : buffers_[i - 1].end);
    if (gap >= bytes && gap < best_gap) {
      best = i;
      best_gap = gap;
    }
  }
  const std::size_t begin = best == 0 ? 0 : buffers_[best - 1].end;
  // After this, the insertion cannot throw.
  if (buffers_.size() == buffers_.capacity()) buffers_.reserve(2 * buffers_.size() + 64);
  Block block{nullptr, bytes, device_, request.stream};
  if (begin + bytes <= slab_.bytes) {
    block.data = static_cast<char*>(slab_.data) + begin;
  } else {
    const Dims shape{static_cast<std::int64_t>(bytes)};
    block = upstream_.allocate({device_, request.stream, DType::uint8, shape, bytes, true});
  }
  buffers_.insert(buffers_.begin() + static_cast<std::ptrdiff_t>(best),
                  {begin, begin + bytes, block});
  reach_ = std::max(reach_, begin + bytes);
  return block;
}

void Workspace::release(const Block& block) noexcept {
  if (block.device != device_) return default_allocator().release(block);
  const auto found = std::ranges::find(buffers_, block.data,
                                       [](const Buffer& buffer) { return buffer.block.data; });
  if (found->end > slab_.bytes) upstream_.release(block);
  buffers_.erase(found);
}

}  // namespace plait::detail::network
