// Where results and scratch memory come from.
#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

#include "plait/view.hpp"

namespace plait {

/// A request for one packed array, to be used on `stream`.
struct Request {
  Device device;
  Stream stream;
  DType dtype;
  const Dims& shape;
  std::size_t bytes;
  /// Scratch is released before the operation returns; anything else is a result.
  bool scratch;
};

struct Block {
  void* data = nullptr;
  std::size_t bytes = 0;
  Device device;
  Stream stream = nullptr;
  /// For the allocator's own use.
  void* tag = nullptr;
};

/// An allocator must outlive the arrays drawn from it.
class Allocator {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  /// Returns memory aligned to 16 bytes or more, or throws std::bad_alloc.
  virtual Block allocate(const Request& request) = 0;
  /// Work that uses the block may still be queued on its stream.
  virtual void release(const Block& block) noexcept = 0;
};

/// The heap on the CPU, and a stream-ordered pool on a GPU.
Allocator& default_allocator();

/// Keeps released blocks for reuse on the same stream, so that a loop over frames of similar size
/// allocates nothing once warm. Thread-safe. Destroy it before the streams that it served.
class Arena final : public Allocator {
 public:
  explicit Arena(Allocator& upstream = default_allocator()) : upstream_(upstream) {}
  ~Arena() override;

  Block allocate(const Request& request) override;
  void release(const Block& block) noexcept override;

  /// Bytes held from upstream, in use or not.
  std::size_t reserved_bytes() const;
  /// Hands the unused blocks back upstream.
  void trim() noexcept;

 private:
  struct Entry {
    Block block;
    /// Which thread's stream the block serves, if its handle is cudaStreamPerThread, and else 0.
    std::uint64_t thread;
    bool in_use;
  };

  Allocator& upstream_;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace plait
