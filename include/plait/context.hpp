// The first argument of every operation.
#pragma once

#include "plait/allocator.hpp"
#include "plait/device.hpp"

namespace plait {

/// Device, stream, allocator and threads. Cheap to copy; it owns none of them.
class Context {
 public:
  /// With 0 threads: a loaded OpenMP runtime's setting, or OMP_NUM_THREADS, or else every core.
  static Context cpu(int threads = 0);
  /// Throws ValueError, with the reason, if that GPU cannot be used.
  static Context cuda(int device = 0, Stream stream = nullptr);

  /// The same context, drawing on `allocator`, such as an Arena.
  Context with_allocator(Allocator& allocator) const;

  Device device() const { return device_; }
  Stream stream() const { return stream_; }
  Allocator& allocator() const { return *allocator_; }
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
