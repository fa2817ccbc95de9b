// What the C interface's contexts need of the CUDA runtime.
#include "c/context.hpp"
#include "core/cuda/launch.cuh"

namespace plait::detail::c {
namespace {

struct Notice {
  const char* function;
  plait_callback callback;
  void* user;
};

/// Runs on CUDA's thread, where no function of CUDA may be called, not even for an error's text.
void CUDART_CB deliver(cudaStream_t, cudaError_t error, void* pointer) {
  const std::unique_ptr<Notice> notice(static_cast<Notice*>(pointer));
  const plait_status status = guarded(notice->function, [&](const Call& call) {
    if (error != cudaSuccess) {
      fail<DeviceError>(call.name(), "CUDA failed with error ", static_cast<int>(error));
    }
  });
  notice->callback(status, notice->user);
}

}  // namespace

cuda::OwnedStream make_non_blocking_stream(const char* function) {
  int device = 0;
  cuda::check(function, cudaGetDevice(&device));
  Stream stream = nullptr;
  cuda::check(function, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, [device](Stream owned) {
            const cuda::DeviceScope scope(Device::cuda(device));
            if (cudaStreamDestroy(owned) != cudaSuccess)
              cudaGetLastError();  // the process is exiting
          }};
}

void notify_after(const char* function, Stream stream, plait_callback callback, void* user) {
  cuda::expect_waitable(function, stream);
  auto notice = std::make_unique<Notice>(Notice{function, callback, user});
  // cudaLaunchHostFunc would never call after a failure, and so leave its caller waiting.
  cuda::check(function, cudaStreamAddCallback(stream, deliver, notice.get(), 0));
  [[maybe_unused]] const Notice* owned_by_callback = notice.release();
}

}  // namespace plait::detail::c
