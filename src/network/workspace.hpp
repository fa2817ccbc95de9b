// The memory of one run of a network. Its buffers are cut from one slab, at places that the earlier
// runs found, so that a warm run does not call the allocator for each of them.
#pragma once

#include <mutex>
#include <vector>

#include "network/footprint.hpp"
#include "plait/context.hpp"

namespace plait::detail::network {

/// Host slabs that no run is using. They are kept, since fresh pages cost more than the layers that
/// fill them. A GPU's slab goes back after each run, since its allocators cache memory themselves,
/// and know its stream. It is thread-safe.
class SlabCache {
 public:
  /// `upstream` supplies the host memory of the runs, and must outlive the cache.
  explicit SlabCache(Allocator& upstream = default_allocator()) : upstream_(upstream) {}
  SlabCache(const SlabCache&) = delete;
  SlabCache& operator=(const SlabCache&) = delete;
  ~SlabCache();

  Allocator& upstream() const { return upstream_; }
  /// Returns a slab of any size, or an empty block.
  Block take();
  void give(const Block& slab) noexcept;

 private:
  Allocator& upstream_;
  std::mutex mutex_;
  std::vector<Block> slabs_;
};

/// An allocator for one thread and one stream. It puts each buffer at its place in the footprint's
/// plan or, if it does not fit there, in any gap of the slab. Failing that, the buffer comes from
/// upstream, and the footprint learns of this run when the workspace is destroyed.
class Workspace final : public Allocator {
 public:
  Workspace(const Context& context, SlabCache& cache, Footprint& footprint);
  ~Workspace() override;

  Block allocate(const Request& request) override;
  void release(const Block& block) noexcept override;

  /// Begins a phase of the run, or a part of one, whose buffers are numbered anew. Every run has
  /// the same phases. Clouds of other sizes may take other scratch, and this keeps that from
  /// shifting the later buffers to each other's places.
  void next_phase() { key_ = ((key_ >> 40) + 1) << 40; }
  void next_part() { key_ = ((key_ >> 20) + 1) << 20; }
  /// Says whether the run has come to a good end. One that fails must not shape the later ones.
  void set_finished(bool finished) { finished_ = finished; }

 private:
  struct Buffer {
    std::size_t begin;
    std::size_t end;
    /// Its place in `used_`.
    std::size_t number;
  };

  /// A place in the slab for the buffer with the current key, or the slab's size.
  std::size_t find_room(std::size_t bytes);

  Device device_;
  SlabCache& cache_;
  Allocator& upstream_;
  Footprint& footprint_;
  std::shared_ptr<const SlabPlan> plan_;
  std::size_t next_planned_ = 0;
  Block slab_;
  /// The live buffers in the slab, in the order of their places, and the others with their numbers.
  std::vector<Buffer> buffers_;
  std::vector<std::pair<void*, std::size_t>> overflow_;
  std::vector<PlannedBuffer> used_;
  std::uint64_t key_ = 0;
  bool overflowed_ = false;
  bool finished_ = false;
};

}  // namespace plait::detail::network
