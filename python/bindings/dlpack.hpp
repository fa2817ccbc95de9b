// DLPack, the standard for sharing arrays between libraries, as far as Plait uses it.
// See https://dmlc.github.io/dlpack/latest/c_api.html.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "plait/array.hpp"

namespace plait::python {

namespace nb = nanobind;

/// An array that a library has made, and frees in `deleter` (DLManagedTensorVersioned).
struct ManagedTensor {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* manager;
  void (*deleter)(ManagedTensor* self);
  std::uint64_t flags;
  nb::dlpack::dltensor tensor;
};

/// DLPack's table of C functions (DLPackExchangeAPI, major version 1), which an array type may
/// offer. The functions return 0, or -1 with a Python error set.
struct ExchangeTable {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const ExchangeTable* older;
  /// It needs no GIL, and gives its error to `report`.
  int (*allocate)(nb::dlpack::dltensor* like, ManagedTensor** out, void* context,
                  void (*report)(void* context, const char* kind, const char* message));
  void* unused[2];
  int (*describe)(void* array, nb::dlpack::dltensor* out);
  int (*current_stream)(int device_type, std::int32_t device, void** out);
};

/// The table in a `__dlpack_c_exchange_api__` capsule, or null if there is none that we can read.
const ExchangeTable* exchange_table_of(nb::handle capsule);

/// Bytes from the allocator of the table's library, on its current stream, or null if it fails.
ManagedTensor* allocate_bytes(const ExchangeTable& table, Device device, std::size_t bytes);

/// A view of a DLPack tensor, or nothing if Plait lacks the tensor's type or device, or if its
/// values lie in no memory, as autograd's lazy zeros do.
std::optional<View> view_of(const nb::dlpack::dltensor& tensor);

/// An object with `__dlpack__`, which owns a finished array from the default allocator.
nb::object export_array(Array array);

}  // namespace plait::python
