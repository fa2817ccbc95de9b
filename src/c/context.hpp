// The C interface's contexts and arrays.
#pragma once

#include "c/call.hpp"
#include "core/cuda/streams.hpp"
#include "permute/async/task_queue.hpp"
#include "plait/array.hpp"

/// A Context, with the stream that it may own. On the CPU, its queue plays the part of a stream.
struct plait_opaque_context : plait::detail::c::Object {
  explicit plait_opaque_context(const plait::Context& context,
                                plait::detail::cuda::OwnedStream stream = {})
      : context(context), stream(std::move(stream)) {}

  /// Returns the context for a call, once the CPU work that was queued before has ended.
  const plait::Context& in_order() {
    tasks.wait();
    return context;
  }

  const plait::Context context;
  const plait::detail::cuda::OwnedStream stream;
  /// A task must not share this object, whose destructor waits for it.
  plait::detail::TaskQueue tasks;
};

namespace plait::detail::c {

using SharedContext = std::shared_ptr<plait_opaque_context>;

/// Returns the handle of an array. It keeps the context that made it, if any, for its stream.
plait_array array_handle(Array array, SharedContext maker);

/// Creates a stream on the current device that is not ordered with CUDA's default stream.
cuda::OwnedStream make_non_blocking_stream(const char* function);
/// Has CUDA call callback(status, user) when the stream's queued work has ended or failed.
void notify_after(const char* function, Stream stream, plait_callback callback, void* user);

}  // namespace plait::detail::c
