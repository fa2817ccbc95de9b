#include "core/cuda/launch.cuh"
#include "core/cuda/streams.hpp"

namespace plait::detail::cuda {
namespace {

/// For errors that nobody can act on, such as the runtime's having shut down.
void ignore(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

}  // namespace

OwnedStream make_stream(const char* operation) {
  Stream stream = nullptr;
  check(operation, cudaStreamCreate(&stream));
  return {stream, [](Stream owned) { ignore(cudaStreamDestroy(owned)); }};
}

bool is_capturing(const char* operation, Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(operation, cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

Event record_event(const char* operation, Stream stream) {
  cudaEvent_t made = nullptr;
  check(operation, cudaEventCreateWithFlags(&made, cudaEventDisableTiming));
  Event event(made, [](cudaEvent_t owned) { ignore(cudaEventDestroy(owned)); });
  check(operation, cudaEventRecord(made, stream));
  return event;
}

bool has_happened(const char* operation, const Event& event) {
  const cudaError_t status = cudaEventQuery(event.get());
  if (status == cudaErrorNotReady) return false;
  check(operation, status);
  return true;
}

void wait_for(const char* operation, const Event& event) {
  check(operation, cudaEventSynchronize(event.get()));
}

Device device_holding(const void* address) {
  if (unavailable_reason() != nullptr) return Device::cpu();
  cudaPointerAttributes found{};
  ignore(cudaPointerGetAttributes(&found, address));
  const bool on_gpu = found.type == cudaMemoryTypeDevice || found.type == cudaMemoryTypeManaged;
  return on_gpu ? Device::cuda(found.device) : Device::cpu();
}

}  // namespace plait::detail::cuda
