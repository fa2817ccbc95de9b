// Allocators, which supply the memory of results and of scratch arrays.
#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

#include "plait/view.hpp"

namespace plait {

/// A request for one packed array, to be used on `stream`.
struct Request {
  /// The device on which the memory must lie.
  Device device;
  /// The stream whose work will use the memory. It is null on the CPU.
  Stream stream;
  /// The array's element type.
  DType dtype;
  /// The array's shape. The reference is valid only during the call to `allocate`.
  const Dims& shape;
  /// The array's size in bytes, which may be 0.
  std::size_t bytes;
  /// True for scratch memory, which is released before the operation returns, and false for a
  /// result.
  bool scratch;
};

/// One allocation, as an Allocator returns it and later takes it back.
struct Block {
  /// The address of the first byte.
  void* data = nullptr;
  /// The size in bytes, which is at least what was requested.
  std::size_t bytes = 0;
  /// The device on which the memory lies.
  Device device;
  /// The stream for which the memory was requested.
  Stream stream = nullptr;
  /// A value for the allocator's own use. Plait hands it back unchanged.
  void* tag = nullptr;
};

/// The interface through which Plait gets memory. Derive from it to supply your own, and pass that
/// to Context::with_allocator. An allocator must outlive the arrays drawn from it.
class Allocator {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  /// Allocates memory for `request`, and returns a block that is aligned to 16 bytes or more.
  /// Throws std::bad_alloc if there is no room.
  virtual Block allocate(const Request& request) = 0;
  /// Takes back a `block` that `allocate` returned. Work that uses the block may still be queued on
  /// its stream.
  virtual void release(const Block& block) noexcept = 0;
};

/// Returns the allocator of a new Context: the heap on the CPU, and a stream-ordered pool on a GPU.
Allocator& default_allocator();

/// A caching allocator. It keeps released blocks for reuse on the same stream, so that a loop over
/// frames of similar size allocates nothing once warm. It is thread-safe. Destroy it before the
/// streams that it served.
class Arena final : public Allocator {
 public:
  /// Makes an empty arena that draws its memory from `upstream`.
  explicit Arena(Allocator& upstream = default_allocator()) : upstream_(upstream) {}
  ~Arena() override;

  /// Returns the smallest unused block that serves `request`, or else a new one from upstream.
  Block allocate(const Request& request) override;
  /// Marks `block` as unused, and keeps it.
  void release(const Block& block) noexcept override;

  /// Returns the bytes held from upstream, whether in use or not.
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
