// Places a run's buffers in a slab: the largest first, each as low as it fits. Pisarchyk and Lee
// describe that order in "Efficient Memory Management for Deep Neural Net Inference" (2020).
#include "network/footprint.hpp"

#include <algorithm>
#include <cstdio> // KNOB
#include <cstdlib> // KNOB

#include "network/tuning.hpp"

namespace plait::detail::network {
namespace {

std::size_t with_headroom(std::size_t bytes) {
  return bytes + bytes / workspace_headroom_divisor / buffer_alignment * buffer_alignment;
}

std::vector<PlannedBuffer> merged(const std::vector<PlannedBuffer>& planned,
                                  const std::vector<PlannedBuffer>& run) {
  std::vector<PlannedBuffer> all;
  auto old = planned.begin();
  for (const PlannedBuffer& used : run) {
    for (; old != planned.end() && old->key < used.key; ++old) all.push_back(*old);
    PlannedBuffer& buffer = all.emplace_back(used.key, used.last, with_headroom(used.bytes));
    if (old == planned.end() || old->key != used.key) continue;
    buffer.last = std::max(old->last, used.last);
    if (old->bytes >= used.bytes) buffer.bytes = old->bytes;
    ++old;
  }
  all.insert(all.end(), old, planned.end());
  return all;
}

/// Returns the size of the slab.
std::size_t place(std::vector<PlannedBuffer>& buffers) {
  std::vector<PlannedBuffer*> by_size;
  by_size.reserve(buffers.size());
  for (PlannedBuffer& buffer : buffers) by_size.push_back(&buffer);
  std::ranges::stable_sort(by_size, std::greater<>(), &PlannedBuffer::bytes);
  std::vector<PlannedBuffer> placed;  // by their beginnings
  std::size_t reach = 0;
  for (PlannedBuffer* buffer : by_size) {
    std::size_t begin = 0;
    for (const PlannedBuffer& other : placed) {
      if (other.begin >= begin + buffer->bytes) break;
      if (other.key > buffer->last || buffer->key > other.last) continue;
      begin = std::max(begin, other.begin + other.bytes);
    }
    buffer->begin = begin;
    placed.insert(std::ranges::upper_bound(placed, begin, {}, &PlannedBuffer::begin), *buffer);
    reach = std::max(reach, begin + buffer->bytes);
  }
  return reach;
}

}  // namespace

std::shared_ptr<const SlabPlan> Footprint::plan() const {
  const std::scoped_lock lock(mutex_);
  return plan_;
}

void Footprint::cover(const std::vector<PlannedBuffer>& run) {
  const std::scoped_lock lock(mutex_);
  SlabPlan plan{merged(plan_->buffers, run)};
  plan.bytes = place(plan.buffers);
  if (const char* path = getenv("K_DUMP")) { FILE* f = fopen(path, "w"); for (auto& b : plan.buffers) if (b.bytes > 3000000) fprintf(f, "%lu.%lu.%lu %lu.%lu.%lu %zu %zu\n", b.key >> 40, b.key >> 20 & 0xFFFFF, b.key & 0xFFFFF, b.last >> 40, b.last >> 20 & 0xFFFFF, b.last & 0xFFFFF, b.bytes / 1000000, b.begin / 1000000); fclose(f); } // KNOB
  plan_ = std::make_shared<SlabPlan>(std::move(plan));
}

void Footprint::forget() {
  const std::scoped_lock lock(mutex_);
  plan_ = std::make_shared<SlabPlan>();
}

}  // namespace plait::detail::network
