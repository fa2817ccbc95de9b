// The conversions between DLPack's structs and Plait's types, and the checks of C arguments.
#include "c/call.hpp"

#include <algorithm>
#include <cstring>

#include "core/types.hpp"

namespace plait::detail::c {

plait_dtype to_c(DType dtype) {
  const uint8_t code = dtype == DType::bool_      ? PLAIT_BOOL
                       : dtype <= DType::int64    ? PLAIT_INT
                       : dtype <= DType::uint64   ? PLAIT_UINT
                       : dtype == DType::bfloat16 ? PLAIT_BFLOAT
                       : dtype <= DType::float64  ? PLAIT_FLOAT
                                                  : PLAIT_COMPLEX;
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

plait_device to_c(Device device) {
  return {device.is_cuda() ? PLAIT_DEVICE_CUDA : PLAIT_DEVICE_CPU, device.index()};
}

Device Call::device(const char* argument, plait_device device) const {
  switch (device.type) {
    case PLAIT_DEVICE_CPU:
    case PLAIT_DEVICE_CUDA_HOST: return Device::cpu();
    case PLAIT_DEVICE_CUDA:
    case PLAIT_DEVICE_CUDA_MANAGED: return Device::cuda(device.index);
    default:
      fail(name_, argument, " must be on the CPU or a CUDA GPU, got the device type ", device.type);
  }
}

DType Call::dtype(const char* argument, plait_dtype dtype) const {
  for (int number = 0; number < num_dtypes && dtype.lanes == 1; ++number) {
    const plait_dtype known = to_c(static_cast<DType>(number));
    if (known.code == dtype.code && known.bits == dtype.bits) return static_cast<DType>(number);
  }
  fail<TypeError>(name_, argument, " must have a type that Plait knows, got the code ",
                  int{dtype.code}, " with ", int{dtype.bits}, " bits and ", dtype.lanes, " lanes");
}

std::optional<DType> Call::optional_dtype(const char* argument, plait_dtype given) const {
  if (given.code == 0 && given.bits == 0 && given.lanes == 0) return std::nullopt;
  return dtype(argument, given);
}

View Call::view(const char* argument, const plait_tensor* pointer) const {
  const plait_tensor& tensor = at(argument, pointer);
  const std::string prefix = std::string(argument) + "->";
  expect_within((prefix + "ndim").c_str(), tensor.ndim, Dims::max_rank);
  const Dims shape = dims((prefix + "shape").c_str(), tensor.shape, tensor.ndim);
  const Dims strides = tensor.strides == nullptr ? View::row_major_strides(shape)
                                                 : dims(argument, tensor.strides, tensor.ndim);
  const DType type = dtype(argument, tensor.dtype);
  const Device place = device(argument, tensor.device);
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  try {
    return {reinterpret_cast<void*>(address == 0 ? 0 : address + tensor.byte_offset), type, shape,
            strides, place};
  } catch (const ValueError& error) {
    fail(name_, argument, " is no valid ", error.what());
  }
}

std::optional<View> Call::optional_view(const char* argument, const plait_tensor* tensor) const {
  if (tensor == nullptr) return std::nullopt;
  return view(argument, tensor);
}

void Call::refuse_null(const char* argument) const {
  fail(name_, argument, " must not be a null pointer");
}

void Call::refuse_handle(const char* argument, const void* handle) const {
  if (handle == nullptr) fail(name_, argument, " must not be a null handle");
  if (find_handle(handle)) fail(name_, argument, " is a handle of another kind");
  fail(name_, argument, " has been destroyed, or was never a handle");
}

void Call::expect_within(const char* argument, int32_t value, int last) const {
  if (value < 0 || value > last)
    fail(name_, argument, " must be from 0 to ", last, ", got ", value);
}

void Call::read_options(void* known, size_t size, const void* given, size_t first_size) const {
  constexpr size_t max_size = 1024;
  const size_t given_size = *static_cast<const uint32_t*>(given);
  if (given_size < first_size || given_size > max_size) {
    fail(name_, "options->size must be the size of the struct, ", size, ", got ", given_size);
  }
  const auto* bytes = static_cast<const char*>(given);
  const size_t shared = min(size, given_size);
  if (std::any_of(bytes + shared, bytes + given_size, [](char byte) { return byte != 0; })) {
    fail(name_, "options sets a member that only a later release of Plait has");
  }
  std::memcpy(known, given, shared);
}

}  // namespace plait::detail::c
