// GPU memory, copies between host and GPU, and the translation of CUDA's errors into exceptions.
#include <cstring>
#include <mutex>
#include <vector>

#include "core/cuda/inventory.hpp"
#include "core/cuda/launch.cuh"
#include "core/cuda/runtime.hpp"
#include "core/cuda/streams.hpp"

namespace plait::detail::cuda {
namespace {

bool has_pools(int device) { return limits_of(Device::cuda(device)).memory_pools != 0; }

// Returns Plait's own memory pool for a device, which keeps up to 512 MB. CUDA's default pool
// returns its memory at every synchronisation, so each call would map it anew.
cudaMemPool_t pool_of(int device) {
  static std::mutex mutex;
  static std::vector<cudaMemPool_t> pools(cuda_device_count());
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
struct InlineBytes {
  uint8_t bytes[Size];
};

template <size_t Size>
__global__ void store_inline_bytes(const __grid_constant__ InlineBytes<Size> argument, uint8_t* to,
                                   int bytes) {
  for (int i = static_cast<int>(threadIdx.x); i < bytes; i += static_cast<int>(blockDim.x)) {
    to[i] = argument.bytes[i];
  }
}

template <size_t Size>
void upload_inline(const char* operation, Stream stream, void* to, const void* from, size_t bytes) {
  InlineBytes<Size> argument{};
  std::memcpy(argument.bytes, from, bytes);
  const cudaLaunchConfig_t config{dim3(1), dim3(512), 0, stream, nullptr, 0};
  check(operation, cudaLaunchKernelEx(&config, store_inline_bytes<Size>, argument,
                                      static_cast<uint8_t*>(to), static_cast<int>(bytes)));
}

}  // namespace

void check(const char* operation, cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation) fail<MemoryError>(operation, "the GPU is out of memory");
  if (int device = 0;
      status == cudaErrorNoKernelImageForDevice && cudaGetDevice(&device) == cudaSuccess) {
    fail<DeviceError>(operation, "this build of Plait (CUDA ", describe_build(),
                      ") has no code for the GPU (", describe_device(device),
                      "); install it again with CUDAARCHS unset");
  }
  fail<DeviceError>(operation, "CUDA failed: ", cudaGetErrorString(status));
}

void* allocate(int device, Stream stream, size_t bytes) {
  const DeviceScope scope(Device::cuda(device));
  void* data = nullptr;
  if (!has_pools(device) && is_capturing("allocate", stream)) {
    fail("allocate", "this GPU has no memory pools, so a captured call needs a warm Arena");
  }
  const cudaError_t status = has_pools(device)
                                 ? cudaMallocFromPoolAsync(&data, bytes, pool_of(device), stream)
                                 : cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw std::bad_alloc();
  }
  check("allocate", status);
  return data;
}

void release(int device, Stream stream, void* data) noexcept {
  const DeviceScope scope(Device::cuda(device));
  // cudaFree first waits for all of the device's work.
  const cudaError_t status = has_pools(device) ? cudaFreeAsync(data, stream) : cudaFree(data);
  if (status != cudaSuccess) cudaGetLastError();  // the process is exiting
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
    upload_inline<small>(operation, stream, to, from, bytes);
  } else if (bytes <= 8 * large) {
    for (size_t done = 0; done < bytes; done += large) {
      upload_inline<large>(operation, stream, static_cast<uint8_t*>(to) + done,
                           static_cast<const uint8_t*>(from) + done, min(large, bytes - done));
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
