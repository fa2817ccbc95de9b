// Workspace, the allocator over a slab, and the cache of host slabs.
#include "network/workspace.hpp"

#include <algorithm>
#include <new>
#include <utility>

namespace plait::detail::network {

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

Workspace::Workspace(const Context& context, SlabCache& cache, Footprint& footprint)
    : device_(context.device()),
      cache_(cache),
      upstream_(device_.is_cuda() ? context.allocator() : cache.upstream()),
      footprint_(footprint),
      plan_(footprint.plan()) {
  used_.reserve(plan_->buffers.size());
  if (!device_.is_cuda()) slab_ = cache.take();
  if (slab_.bytes >= plan_->bytes) return;
  if (slab_.data != nullptr) upstream_.release(std::exchange(slab_, {}));
  const Dims shape{static_cast<std::int64_t>(plan_->bytes)};
  try {
    slab_ =
        upstream_.allocate({device_, context.stream(), DType::uint8, shape, plan_->bytes, true});
  } catch (const std::bad_alloc&) {
    footprint.forget();  // this run may be smaller than the largest so far
  }
}

Workspace::~Workspace() {
  if (slab_.data != nullptr) device_.is_cuda() ? upstream_.release(slab_) : cache_.give(slab_);
  if (!finished_ || !(overflowed_ || plan_->buffers.empty())) return;
  try {
    footprint_.cover(used_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the old plan still serves
  }
}

std::size_t Workspace::find_room(std::size_t bytes) {
  const std::vector<PlannedBuffer>& planned = plan_->buffers;
  while (next_planned_ < planned.size() && planned[next_planned_].key < key_) ++next_planned_;
  if (next_planned_ < planned.size()) {
    const PlannedBuffer& own = planned[next_planned_];
    const auto after = std::ranges::upper_bound(buffers_, own.begin, {}, &Buffer::end);
    const std::size_t end = after != buffers_.end() ? after->begin : slab_.bytes;
    if (own.key == key_ && own.bytes >= bytes && own.begin + bytes <= end) return own.begin;
  }
  std::size_t best = slab_.bytes;
  std::size_t best_gap = SIZE_MAX;
  for (std::size_t i = 0; i <= buffers_.size(); ++i) {
    const std::size_t begin = i == 0 ? 0 : buffers_[i - 1].end;
    const std::size_t gap = (i < buffers_.size() ? buffers_[i].begin : slab_.bytes) - begin;
    if (gap >= bytes && gap < best_gap) {
      best = begin;
      best_gap = gap;
    }
  }
  return best;
}

Block Workspace::allocate(const Request& request) {
  if (request.device != device_) return default_allocator().allocate(request);
  const std::size_t bytes = (request.bytes / buffer_alignment + 1) * buffer_alignment;
  const std::size_t begin = find_room(bytes);
  const std::size_t number = used_.size();
  used_.push_back({key_, key_, bytes});
  ++key_;
  if (begin < slab_.bytes) {
    buffers_.insert(std::ranges::upper_bound(buffers_, begin, {}, &Buffer::end),
                    {begin, begin + bytes, number});
    return {static_cast<char*>(slab_.data) + begin, bytes, device_, request.stream};
  }
  overflowed_ = true;
  // After this, the insertion cannot throw.
  if (overflow_.size() == overflow_.capacity()) overflow_.reserve(2 * overflow_.size() + 64);
  const Dims shape{static_cast<std::int64_t>(bytes)};
  const Block block =
      upstream_.allocate({device_, request.stream, DType::uint8, shape, bytes, true});
  overflow_.emplace_back(block.data, number);
  return block;
}

void Workspace::release(const Block& block) noexcept {
  if (block.device != device_) return default_allocator().release(block);
  const std::size_t begin =
      reinterpret_cast<std::uintptr_t>(block.data) - reinterpret_cast<std::uintptr_t>(slab_.data);
  if (begin < slab_.bytes) {
    const auto found = std::ranges::upper_bound(buffers_, begin, {}, &Buffer::end);
    used_[found->number].last = used_.back().key;
    buffers_.erase(found);
    return;
  }
  const auto found =
      std::ranges::find(overflow_, block.data, &std::pair<void*, std::size_t>::first);
  used_[found->second].last = used_.back().key;
  overflow_.erase(found);
  upstream_.release(block);
}

}  // namespace plait::detail::network
