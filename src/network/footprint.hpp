// What the runs of a network have needed of their workspace, and a place in one slab for each of
// their buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace plait::detail::network {

/// A GPU's widest transaction. Buffers start at multiples of it from the slab's start.
inline constexpr std::size_t buffer_alignment = 256;

/// A buffer of a run. Its key is its phase, its part and its number within that, and so also tells
/// the time at which it is allocated.
struct PlannedBuffer {
  std::uint64_t key;
  /// The key of the last buffer that was allocated while this one lived.
  std::uint64_t last;
  std::size_t bytes;
  std::size_t begin = 0;
};

/// Buffers in the order of their keys. Two of them overlap in time or in the slab, but not in both.
struct SlabPlan {
  std::vector<PlannedBuffer> buffers;
  std::size_t bytes = 0;
};

/// It is thread-safe.
class Footprint {
 public:
  std::shared_ptr<const SlabPlan> plan() const;
  /// Makes a new plan, in which each buffer is as large and lives as long as in the old plan and in
  /// this run.
  void cover(const std::vector<PlannedBuffer>& run);
  void forget();

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const SlabPlan> plan_ = std::make_shared<SlabPlan>();
};

}  // namespace plait::detail::network
