// Context, the first argument of every operation.
#pragma once

#include "plait/allocator.hpp"
#include "plait/device.hpp"

namespace plait {

/// Says where an operation runs: its device, stream, allocator and number of CPU threads. A context
/// owns none of these, and is cheap to copy.
class Context {
 public:
  /// Returns a context for the CPU that uses up to `threads` threads. With 0, the number is a
  /// loaded OpenMP runtime's setting, or OMP_NUM_THREADS, or else that of the cores.
  static Context cpu(int threads = 0);
  /// Returns a context that queues its work on `stream` of GPU number `device`. Throws ValueError,
  /// with the reason, if that GPU cannot be used.
  static Context cuda(int device = 0, Stream stream = nullptr);

  /// Returns a copy of this context that draws its memory from `allocator`, such as an Arena.
  Context with_allocator(Allocator& allocator) const;

  /// Returns the device on which operations run.
  Device device() const { return device_; }
  /// Returns the CUDA stream. It is null for the CPU and for CUDA's default stream.
  Stream stream() const { return stream_; }
  /// Returns the allocator of results and scratch arrays.
  Allocator& allocator() const { return *allocator_; }
  /// Returns the most CPU threads that an operation uses.
  int threads() const;

  /// Waits for the work queued on the stream. CPU work is always finished.
  void synchronize() const;

 private:
  Context(Device device, Stream stream, int threads)
      : device_(device), stream_(stream), threads_(threads) {}

  Device device_;
  Stream stream_;
  int threads_;
  Allocator* allocator_ = &default_allocator();
};

}  // namespace plait
