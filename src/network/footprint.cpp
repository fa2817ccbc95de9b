// Places a run's buffers in a slab, each as low as it fits. Two orders are tried: the largest
// first, and those of the fullest moment first. Pisarchyk and Lee describe both in "Efficient
// Memory Management for Deep Neural Net Inference" (2020). The second is tried again with
// whichever buffer ended highest at its front.
#include "network/footprint.hpp"

#include <algorithm>
#include <numeric>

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
    PlannedBuffer& buffer =
        all.emplace_back(PlannedBuffer{used.key, used.last, with_headroom(used.bytes)});
    if (old == planned.end() || old->key != used.key) continue;
    buffer.last = std::max(old->last, used.last);
    if (old->bytes >= used.bytes) buffer.bytes = old->bytes;
    ++old;
  }
  all.insert(all.end(), old, planned.end());
  return all;
}

/// For each buffer, the most bytes that are in use at any time of its life.
std::vector<std::size_t> peak_loads(const std::vector<PlannedBuffer>& buffers) {
  const auto end_of = [&](std::size_t i) {
    return std::ranges::upper_bound(buffers, buffers[i].last, {}, &PlannedBuffer::key) -
           buffers.begin();
  };
  std::vector<std::size_t> loads(buffers.size() + 1);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    loads[i] += buffers[i].bytes;
    loads[end_of(i)] -= buffers[i].bytes;
  }
  std::partial_sum(loads.begin(), loads.end(), loads.begin());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    loads[i] = *std::max_element(&loads[i], &loads[end_of(i)]);
  }
  return loads;
}

/// The numbers below `count`, by falling `priority`.
template <class Priority>
std::vector<std::size_t> ordered_by(std::size_t count, const Priority& priority) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), priority);
  return order;
}

SlabPlan placed_in(const std::vector<std::size_t>& order,
                   const std::vector<PlannedBuffer>& buffers) {
  SlabPlan plan{buffers};
  std::vector<PlannedBuffer> placed;  // by their beginnings
  for (const std::size_t number : order) {
    PlannedBuffer* buffer = &plan.buffers[number];
    std::size_t begin = 0;
    for (const PlannedBuffer& other : placed) {
      if (other.begin >= begin + buffer->bytes) break;
      if (other.key > buffer->last || buffer->key > other.last) continue;
      begin = std::max(begin, other.begin + other.bytes);
    }
    buffer->begin = begin;
    placed.insert(std::ranges::upper_bound(placed, begin, {}, &PlannedBuffer::begin), *buffer);
    plan.bytes = std::max(plan.bytes, begin + buffer->bytes);
  }
  return plan;
}

}  // namespace

std::shared_ptr<const SlabPlan> Footprint::plan() const {
  const std::scoped_lock lock(mutex_);
  return plan_;
}

void Footprint::cover(const std::vector<PlannedBuffer>& run) {
  const std::scoped_lock lock(mutex_);
  const std::vector<PlannedBuffer> buffers = merged(plan_->buffers, run);
  const std::vector<std::size_t> loads = peak_loads(buffers);
  const std::size_t count = buffers.size();
  SlabPlan best =
      placed_in(ordered_by(count, [&](std::size_t i) { return buffers[i].bytes; }), buffers);
  std::vector<std::size_t> order = ordered_by(
      count, [&](std::size_t i) { return std::pair(loads[i], buffers[i].last - buffers[i].key); });
  const std::size_t least = std::ranges::max(loads);
  for (int retry = 0; retry <= workspace_retries && best.bytes > least; ++retry) {
    SlabPlan plan = placed_in(order, buffers);
    const auto highest = std::ranges::find_if(order, [&](std::size_t i) {
      return plan.buffers[i].begin + buffers[i].bytes == plan.bytes;
    });
    std::rotate(order.begin(), highest, highest + 1);
    if (plan.bytes < best.bytes) best = std::move(plan);
  }
  plan_ = std::make_shared<SlabPlan>(std::move(best));
}

void Footprint::forget() {
  const std::scoped_lock lock(mutex_);
  plan_ = std::make_shared<SlabPlan>();
}

}  // namespace plait::detail::network
