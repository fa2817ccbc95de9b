// The memory of one run of a network. Its buffers are cut from one slab, whose size the earlier
// runs found, so that a warm run does not call the allocator for each of them.
#pragma once

#include <mutex>
#include <vector>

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

/// An allocator for one thread and one stream. It places each buffer in the smallest gap of an
/// endless range, whose first bytes are the slab. A buffer that ends beyond those comes from
/// upstream, and `reach` tells the next run how large a slab would have held them all.
class Workspace final : public Allocator {
 public:
  /// `expected` is the reach of earlier runs.
  Workspace(const Context& context, SlabCache& cache, std::size_t expected);
  ~Workspace() override;

  Block allocate(const Request& request) override;
  void release(const Block& block) noexcept override;

  std::size_t reach() const { return reach_; }
  bool overflowed() const { return reach_ > slab_.bytes; }
  /// Whether the expected slab did not fit in memory, so that the run went without.
  bool went_without() const { return went_without_; }

 private:
  struct Buffer {
    std::size_t begin;
    std::size_t end;
    Block block;
  };

  Device device_;
  SlabCache& cache_;
  Allocator& upstream_;
  Block slab_;
  /// In the order of their places.
  std::vector<Buffer> buffers_;
  std::size_t reach_ = 0;
  bool went_without_ = false;
};

}  // namespace plait::detail::network
