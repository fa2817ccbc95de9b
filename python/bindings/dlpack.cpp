#include "dlpack.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "core/cuda/runtime.hpp"
#include "core/types.hpp"

namespace plait::python {
namespace {

nb::dlpack::dtype dlpack_type_of(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::bool_      ? Code::Bool
                    : dtype == DType::bfloat16 ? Code::Bfloat
                    : dtype <= DType::int64    ? Code::Int
                    : dtype <= DType::uint64   ? Code::UInt
                    : dtype <= DType::float64  ? Code::Float
                                               : Code::Complex;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

}  // namespace

const ExchangeTable* exchange_table_of(nb::handle capsule) {
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (table != nullptr && table->major_version != 1) table = table->older;
  return table != nullptr && table->describe != nullptr ? table : nullptr;
}

ManagedTensor* allocate_bytes(const ExchangeTable& table, Device device, size_t bytes) {
  auto extent = static_cast<int64_t>(bytes);
  nb::dlpack::dltensor like;
  like.device = {device.is_cuda() ? nb::device::cuda::value : nb::device::cpu::value,
                 device.index()};
  like.ndim = 1;
  like.dtype = dlpack_type_of(DType::uint8);
  like.shape = &extent;
  ManagedTensor* made = nullptr;
  const auto ignore = [](void*, const char*, const char*) {};
  return table.allocate(&like, &made, nullptr, ignore) == 0 ? made : nullptr;
}

std::optional<View> view_of(const nb::dlpack::dltensor& tensor) {
  const bool on_gpu = tensor.device.device_type == nb::device::cuda::value;
  if (!on_gpu && tensor.device.device_type != nb::device::cpu::value) return std::nullopt;
  for (int number = 0; number < detail::num_dtypes; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (dlpack_type_of(dtype) != tensor.dtype) continue;
    const Dims shape(std::span(tensor.shape, tensor.ndim));
    if (tensor.data == nullptr && std::ranges::count(shape, 0) == 0) return std::nullopt;
    return View(static_cast<const char*>(tensor.data) + tensor.byte_offset, dtype, shape,
                tensor.strides != nullptr ? Dims(std::span(tensor.strides, tensor.ndim))
                                          : View::row_major_strides(shape),
                on_gpu ? Device::cuda(tensor.device.device_id) : Device::cpu());
  }
  return std::nullopt;
}

nb::object export_array(Array array) {
  auto owned = std::make_unique<Array>(std::move(array));
  const nb::capsule owner(owned.get(), [](void* erased) noexcept {
    const std::unique_ptr<Array> dying(static_cast<Array*>(erased));
    // The consumer's streams are unknown to us, and may still be reading.
    if (dying->device().is_cuda()) detail::cuda::synchronize_device(dying->device().index());
  });
  const Array& view = *owned.release();
  std::array<size_t, Dims::max_rank> shape{};
  std::copy(view.shape().begin(), view.shape().end(), shape.begin());
  const int device_type =
      view.device().is_cuda() ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::cast(nb::ndarray<nb::array_api>(view.mutable_data(), view.rank(), shape.data(), owner,
                                             nullptr, dlpack_type_of(view.dtype()), device_type,
                                             view.device().index()));
}

}  // namespace plait::python
