#include <cstring>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "core/cuda/launch.cuh"
#include "core/cuda/runtime.hpp"
#include "core/cuda/streams.hpp"

namespace plait::detail::cuda {
namespace {

struct Census {
  int devices = 0;
  cudaError_t status = cudaSuccess;
};

const Census& census() {
  static const Census result = [] {
    Census found;
    found.status = cudaGetDeviceCount(&found.devices);
    if (found.status != cudaSuccess) found.devices = 0;
    cudaGetLastError();
    return found;
  }();
  return result;
}

// CUDA's default pool returns its memory at every synchronisation, so each call would map it anew.
cudaMemPool_t pool_of(int device) {
  static std::mutex mutex;
  static std::vector<cudaMemPool_t> pools(census().devices);
  const std::scoped_lock lock(mutex);
  cudaMemPool_t& pool = pools.at(device);
  if (pool == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    // Creating a pool is not stream work, so it may happen during a capture.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    cudaError_t status = cudaMemPoolCreate(&pool, &properties);
    uint64_t kept_bytes = uint64_t{512} << 20;
    if (status == cudaSuccess) {
      status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
    }
    cudaThreadExchangeStreamCaptureMode(&mode);
    check("allocate", status);
  }
  return pool;
}

// Bytes that travel as a kernel's argument. A graph keeps its own copy of those, whereas a captured
// cudaMemcpyAsync would read the caller's memory again at each replay.
template <size_t Size>
struct Parcel {
  uint8_t bytes[Size];
};

template <size_t Size>
__global__ void unpack_parcel(const __grid_constant__ Parcel<Size> parcel, uint8_t* to, int bytes) {
  for (int i = static_cast<int>(threadIdx.x); i < bytes; i += static_cast<int>(blockDim.x)) {
    to[i] = parcel.bytes[i];
  }
}

template <size_t Size>
void send_parcel(const char* operation, Stream stream, void* to, const void* from, size_t bytes) {
  Parcel<Size> parcel{};
  std::memcpy(parcel.bytes, from, bytes);
  const cudaLaunchConfig_t config{dim3(1), dim3(512), 0, stream, nullptr, 0};
  check(operation, cudaLaunchKernelEx(&config, unpack_parcel<Size>, parcel,
                                      static_cast<uint8_t*>(to), static_cast<int>(bytes)));
}

}  // namespace

void check(const char* operation, cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation) fail<MemoryError>(operation, "the GPU is out of memory");
  fail<DeviceError>(operation, "CUDA failed: ", cudaGetErrorString(status));
}

const char* unavailable_reason() {
  if (census().devices > 0) return nullptr;
  if (census().status == cudaErrorInsufficientDriver) {
    return "no NVIDIA driver is installed, or it is older than the CUDA of this build";
  }
  return cudaGetErrorString(census().status == cudaSuccess ? cudaErrorNoDevice : census().status);
}

const DeviceLimits& limits_of(Device device) {
  static const std::vector<DeviceLimits> all = [] {
    std::vector<DeviceLimits> found(census().devices);
    for (int index = 0; DeviceLimits& limits : found) {
      check("device limits",
            cudaDeviceGetAttribute(&limits.multiprocessors, cudaDevAttrMultiProcessorCount, index));
      check("device limits",
            cudaDeviceGetAttribute(&limits.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                   index));
      ++index;
    }
    return found;
  }();
  return all.at(device.index());
}

void allow_all_shared_memory(const Operation& op, const void* kernel) {
  static std::mutex mutex;
  static std::set<std::pair<const void*, int>> allowed;
  const std::scoped_lock lock(mutex);
  if (allowed.contains({kernel, op.device().index()})) return;
  cudaFuncAttributes attributes{};
  check(op.name(), cudaFuncGetAttributes(&attributes, kernel));
  const int bytes =
      limits_of(op.device()).shared_bytes - static_cast<int>(attributes.sharedSizeBytes);
  check(op.name(),
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  allowed.emplace(kernel, op.device().index());
}

int exchange_device(int device) noexcept {
  int previous = device;
  cudaGetDevice(&previous);
  if (previous != device) cudaSetDevice(device);
  return previous;
}

void* allocate(int device, Stream stream, size_t bytes) {
  const DeviceScope scope(Device::cuda(device));
  void* data = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool_of(device), stream);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw std::bad_alloc();
  }
  check("allocate", status);
  return data;
}

void release(int device, Stream stream, void* data) noexcept {
  const DeviceScope scope(Device::cuda(device));
  if (cudaFreeAsync(data, stream) != cudaSuccess) cudaGetLastError();  // the process is exiting
}

void expect_waitable(const char* operation, Stream stream) {
  if (is_capturing(operation, stream)) {
    fail(operation,
         "this call waits for the GPU, so a CUDA graph cannot capture it; calls whose result size "
         "is known from their arguments do not wait when validate is false");
  }
}

void synchronize(const char* operation, Stream stream) {
  expect_waitable(operation, stream);
  check(operation, cudaStreamSynchronize(stream));
}

void synchronize_device(int device) noexcept {
  const DeviceScope scope(Device::cuda(device));
  if (cudaDeviceSynchronize() != cudaSuccess) cudaGetLastError();
}

void upload(const char* operation, Stream stream, void* to, const void* from, size_t bytes) {
  constexpr size_t small = 512;  // a launch takes longer the larger its arguments are
  constexpr size_t large = 4000;
  if (bytes == 0) return;
  if (bytes <= small) {
    send_parcel<small>(operation, stream, to, from, bytes);
  } else if (bytes <= 8 * large) {
    for (size_t done = 0; done < bytes; done += large) {
      send_parcel<large>(operation, stream, static_cast<uint8_t*>(to) + done,
                         static_cast<const uint8_t*>(from) + done, lesser(large, bytes - done));
    }
  } else {
    expect_waitable(operation, stream);
    check(operation, cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream));
    check(operation, cudaStreamSynchronize(stream));
  }
}

void download(const char* operation, Stream stream, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  expect_waitable(operation, stream);
  check(operation, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream));
  check(operation, cudaStreamSynchronize(stream));
}

}  // namespace plait::detail::cuda

int plait::cuda_device_count() { return detail::cuda::census().devices; }
