// The streams and events of streams.hpp, on the CUDA runtime.
#include "core/cuda/launch.cuh"
#include "core/cuda/streams.hpp"

namespace plait::detail::cuda {
namespace {

/// Clears an error that nobody can act on, such as the runtime's having shut down.
void ignore(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

Device current_device(const char* operation) {
  int device = 0;
  check(operation, cudaGetDevice(&device));
  return Device::cuda(device);
}

}  // namespace

/// A CUDA event. It remembers its device, since any thread may be the one to wait for it.
struct RecordedEvent {
  Device device;
  cudaEvent_t handle = nullptr;

  explicit RecordedEvent(const char* operation) : device(current_device(operation)) {
    check(operation, cudaEventCreateWithFlags(&handle, cudaEventDisableTiming));
  }
  RecordedEvent(const RecordedEvent&) = delete;
  RecordedEvent& operator=(const RecordedEvent&) = delete;
  ~RecordedEvent() {
    const DeviceScope scope(device);
    ignore(cudaEventDestroy(handle));
  }
};

OwnedStream make_stream(const char* operation) {
  const Device device = current_device(operation);
  Stream stream = nullptr;
  check(operation, cudaStreamCreate(&stream));
  return {stream, [device](Stream owned) {
            const DeviceScope scope(device);
            ignore(cudaStreamDestroy(owned));
          }};
}

bool is_capturing(const char* operation, Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(operation, cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

Event record_event(const char* operation, Stream stream) {
  Event event = std::make_shared<RecordedEvent>(operation);
  check(operation, cudaEventRecord(event->handle, stream));
  return event;
}

bool has_happened(const char* operation, const Event& event) {
  const DeviceScope scope(event->device);
  const cudaError_t status = cudaEventQuery(event->handle);
  if (status == cudaErrorNotReady) return false;
  check(operation, status);
  return true;
}

void wait_for(const char* operation, const Event& event) {
  const DeviceScope scope(event->device);
  check(operation, cudaEventSynchronize(event->handle));
}

void wait_quietly(const Event& event) noexcept {
  if (!event) return;
  const DeviceScope scope(event->device);
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  ignore(cudaEventSynchronize(event->handle));
  cudaThreadExchangeStreamCaptureMode(&mode);
}

Device device_holding(const void* address) {
  if (unavailable_reason() != nullptr) return Device::cpu();
  cudaPointerAttributes found{};
  ignore(cudaPointerGetAttributes(&found, address));
  const bool on_gpu = found.type == cudaMemoryTypeDevice || found.type == cudaMemoryTypeManaged;
  return on_gpu ? Device::cuda(found.device) : Device::cpu();
}

}  // namespace plait::detail::cuda
