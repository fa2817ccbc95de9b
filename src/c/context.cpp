// The C interface's devices and contexts.
#include "c/context.hpp"

#include "core/cuda/runtime.hpp"

using namespace plait;
using namespace plait::detail;
using namespace plait::detail::c;

#if !PLAIT_HAS_CUDA  // Context::cuda refuses, so no call gets as far as these
cuda::OwnedStream c::make_non_blocking_stream(const char* function) {
  fail(function, cuda::unavailable_reason());
}

void c::notify_after(const char* function, Stream, plait_callback, void*) {
  fail(function, cuda::unavailable_reason());
}
#endif

plait_status plait_cuda_device_count(int32_t* count) {
  return guarded(__func__,
                 [&](const Call& call) { call.at("count", count) = cuda_device_count(); });
}

plait_status plait_device_of(const void* address, plait_device* device) {
  return guarded(__func__, [&](const Call& call) {
    if (address == nullptr) call.refuse_null("address");
    call.at("device", device) = to_c(cuda::device_holding(address));
  });
}

plait_status plait_device_synchronize(plait_device device) {
  return guarded(__func__, [&](const Call& call) {
    if (!call.device("device", device).is_cuda()) return;
    const Context context = Context::cuda(device.index);
    cuda::synchronize_device(device.index);
    context.synchronize();  // reports a kernel's failure, which lasts
  });
}

plait_status plait_context_create_cpu(int32_t threads, plait_context* context) {
  return guarded(__func__, [&](const Call& call) {
    plait_context& result = call.result("context", context);
    result = make_handle<plait_opaque_context>(Context::cpu(threads));
  });
}

plait_status plait_context_create_cuda(int32_t device, void* stream, plait_context* context) {
  return guarded(__func__, [&](const Call& call) {
    plait_context& result = call.result("context", context);
    result = make_handle<plait_opaque_context>(Context::cuda(device, static_cast<Stream>(stream)));
  });
}

plait_status plait_context_create_stream(int32_t device, int32_t non_blocking,
                                         plait_context* context) {
  return guarded(__func__, [&](const Call& call) {
    plait_context& result = call.result("context", context);
    const cuda::DeviceScope scope(Context::cuda(device).device());
    const cuda::OwnedStream stream =
        non_blocking != 0 ? make_non_blocking_stream(call.name()) : cuda::make_stream(call.name());
    result = make_handle<plait_opaque_context>(Context::cuda(device, stream.get()), stream);
  });
}

plait_status plait_context_stream(plait_context context, void** stream) {
  return guarded(__func__, [&](const Call& call) {
    call.at("stream", stream) = call.object("context", context)->context.stream();
  });
}

plait_status plait_context_synchronize(plait_context context) {
  return guarded(__func__, [&](const Call& call) {
    call.object("context", context)->in_order().synchronize();
  });
}

plait_status plait_context_notify(plait_context context, plait_callback callback, void* user) {
  return guarded(__func__, [&](const Call& call) {
    const SharedContext place = call.object("context", context);
    if (callback == nullptr) call.refuse_null("callback");
    if (place->context.device().is_cuda()) {
      const cuda::DeviceScope scope(place->context.device());
      notify_after(call.name(), place->context.stream(), callback, user);
      return;
    }
    place->tasks.push([=] {
      callback(PLAIT_OK, user);
      return true;
    });
  });
}

plait_status plait_context_destroy(plait_context context) {
  return guarded(__func__, [&](const Call& call) {
    if (context != nullptr) call.object("context", context)->tasks.wait();
    call.destroy("context", context);
  });
}
