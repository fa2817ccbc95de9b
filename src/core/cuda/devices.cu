// The machine's GPUs: how many there are, their limits, and which one a thread is using.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "core/cuda/inventory.hpp"
#include "core/cuda/launch.cuh"

// The list of architectures that this build has code for. Only nvcc defines it.
#ifndef __CUDA_ARCH_LIST__
#define __CUDA_ARCH_LIST__ 0
#endif

namespace plait::detail::cuda {
namespace {

struct DeviceCount {
  int devices = 0;
  cudaError_t status = cudaSuccess;
};

const DeviceCount& device_count() {
  static const DeviceCount result = [] {
    DeviceCount found;
    found.status = cudaGetDeviceCount(&found.devices);
    if (found.status != cudaSuccess) found.devices = 0;
    cudaGetLastError();
    return found;
  }();
  return result;
}

/// The driver API's functions that the runtime API lacks. They are looked up, not linked, so that
/// Plait loads without a driver. Those of green contexts are null with an old driver.
struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY);

#define PLAIT_DRIVER_FUNCTION(name, symbol) \
  decltype(&(symbol)) name = reinterpret_cast<decltype(&(symbol))>(dlsym(library, #symbol))
  PLAIT_DRIVER_FUNCTION(current_device, cuCtxGetDevice);
  PLAIT_DRIVER_FUNCTION(retain_primary_context, cuDevicePrimaryCtxRetain);
  PLAIT_DRIVER_FUNCTION(push_context, cuCtxPushCurrent_v2);
  PLAIT_DRIVER_FUNCTION(pop_context, cuCtxPopCurrent_v2);
  PLAIT_DRIVER_FUNCTION(green_context_of, cuStreamGetGreenCtx);
  PLAIT_DRIVER_FUNCTION(green_context_resource, cuGreenCtxGetDevResource);
#undef PLAIT_DRIVER_FUNCTION
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

/// The context that the runtime uses for a device, or null if it cannot be made.
CUcontext primary_context(int device) {
  static std::mutex mutex;
  static auto& contexts = *new std::vector<CUcontext>(cuda_device_count());  // outlives any Array
  const std::scoped_lock lock(mutex);
  if (contexts[device] == nullptr) driver().retain_primary_context(&contexts[device], device);
  return contexts[device];
}

DeviceLimits query_limits(int device) {
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    check("device limits", cudaDeviceGetAttribute(&value, which, device));
    return value;
  };
  const DeviceLimits limits{
      .multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
      .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
      .capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                    attribute(cudaDevAttrComputeCapabilityMinor),
      .memory_pools = attribute(cudaDevAttrMemoryPoolsSupported),
      .float64_ratio = attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio)};
  const char* settings = std::getenv("PLAIT_DEVICE_LIMITS");  // NOLINT(concurrency-mt-unsafe)
  return lower_limits(limits, settings != nullptr ? settings : "");
}

}  // namespace

const char* unavailable_reason() {
  const auto [devices, status] = device_count();
  if (devices > 0) return nullptr;
  if (status == cudaErrorInsufficientDriver) {
    return "no NVIDIA driver is installed, or it is older than the CUDA of this build";
  }
  return cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status);
}

void expect_supported(int device) {
  constexpr const char* refusal = "cannot use a GPU";
  if (const char* reason = unavailable_reason()) fail(refusal, reason);
  if (device < 0 || device >= cuda_device_count()) {
    fail(refusal, "device must be from 0 to ", cuda_device_count() - 1, ", got ", device);
  }
  const int capability = limits_of(Device::cuda(device)).capability;
  if (capability < min_capability) {
    fail(refusal, "Plait needs compute capability 8.0 or later, and ", Device::cuda(device), " (",
         describe_device(device), ") has ", capability / 10, '.', capability % 10);
  }
}

const DeviceLimits& limits_of(Device device) {
  static const auto& all = *[] {
    std::vector<DeviceLimits> found(cuda_device_count());
    for (int index = 0; DeviceLimits& limits : found) limits = query_limits(index++);
    return new std::vector(std::move(found));  // outlives any Array
  }();
  return all.at(device.index());
}

int usable_multiprocessors(const Operation& op) {
  const int all = limits_of(op.device()).multiprocessors;
  CUgreenCtx green = nullptr;
  CUdevResource resource{};
  const bool is_green =
      driver().green_context_of != nullptr &&
      driver().green_context_of(op.stream(), &green) == CUDA_SUCCESS && green != nullptr &&
      driver().green_context_resource(green, &resource, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS;
  return is_green ? min(all, static_cast<int>(resource.sm.smCount)) : all;
}

void reserve_shared_memory(const Operation& op, const void* kernel, size_t bytes) {
  static std::mutex mutex;
  static std::map<std::pair<const void*, int>, int> dynamic_limits;
  const std::scoped_lock lock(mutex);
  int& limit = dynamic_limits[{kernel, op.device().index()}];
  if (limit == 0) {
    cudaFuncAttributes attributes{};
    check(op.name(), cudaFuncGetAttributes(&attributes, kernel));
    const int room =
        limits_of(op.device()).shared_bytes - static_cast<int>(attributes.sharedSizeBytes);
    check(op.name(),
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room));
    limit = room;
  }
  if (std::cmp_greater(bytes, limit)) {
    op.fail<DeviceError>("a kernel needs ", bytes, " bytes of shared memory, and ", op.device(),
                         " (", describe_device(op.device().index()), ") has ", limit, " for it");
  }
}

// cudaSetDevice would do for entering, but to leave by it would create a context on the earlier
// device, which takes hundreds of megabytes of a GPU that the thread may never use.
bool enter_device(int device) noexcept {
  if (device < 0 || device >= cuda_device_count()) return false;
  CUdevice current = 0;
  if (driver().current_device(&current) == CUDA_SUCCESS && current == device) return false;
  CUcontext context = primary_context(device);
  if (context != nullptr && driver().push_context(context) == CUDA_SUCCESS) return true;
  cudaSetDevice(device);  // the runtime's next call then fails, and says why
  return false;
}

void leave_device() noexcept {
  CUcontext left = nullptr;
  driver().pop_context(&left);
}

std::string describe_build() {
  std::ostringstream out;
  out << CUDART_VERSION / 1000 << '.' << CUDART_VERSION % 1000 / 10 << ", for";
  int previous = 0;
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
    if (architecture != previous) out << (previous > 0 ? ", sm_" : " sm_") << architecture / 10;
    previous = architecture;
  }
  return out.str();
}

std::string describe_device(int device) {
  cudaDeviceProp properties{};
  check("describe_device", cudaGetDeviceProperties(&properties, device));
  std::ostringstream out;
  out << properties.name << ", sm_" << properties.major << properties.minor << ", "
      << Bytes{static_cast<double>(properties.totalGlobalMem)};
  return out.str();
}

}  // namespace plait::detail::cuda

int plait::cuda_device_count() { return detail::cuda::device_count().devices; }
