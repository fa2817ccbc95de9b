// Keeps a plan's or an index's memory alive while other streams still read it.
#pragma once

#include <mutex>
#include <unordered_map>

#include "core/cuda/streams.hpp"

namespace plait::python {

/// The streams on which a plan or an index has been used. PyTorch and CuPy reuse freed memory at
/// once on the stream that allocated it, so an object that has met a second stream waits, when it
/// is dropped, for the work that was queued on it.
class StreamUses {
 public:
  StreamUses(Device device, Stream first) : device_(device), first_(first) {}
  StreamUses(const StreamUses&) = delete;
  StreamUses& operator=(const StreamUses&) = delete;
  ~StreamUses();

  /// Whether work on `stream` may read the object without anyone's ordering or recording that: on
  /// the stream that made it, and in a CUDA graph, which runs after all that is queued now.
  bool is_free_to_read(Stream stream) const;
  /// Notes that the work queued so far on `stream` may read the object.
  void record(Stream stream) noexcept;

 private:
  Device device_;
  Stream first_;
  std::mutex mutex_;
  std::unordered_map<Stream, detail::cuda::Event> last_uses_;
};

}  // namespace plait::python
