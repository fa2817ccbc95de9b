// One call of a C function: the checks and conversions of its arguments.
#pragma once

#include <optional>

#include "c/handles.hpp"
#include "c/status.hpp"
#include "core/message.hpp"

namespace plait::detail::c {

plait_dtype to_c(DType dtype);
plait_device to_c(Device device);

/// Each member takes an argument's name, and throws an error that names it.
class Call {
 public:
  explicit Call(const char* name) : name_(name) {}
  const char* name() const { return name_; }

  /// What a pointer points to.
  template <class T>
  T& at(const char* argument, T* pointer) const {
    if (pointer == nullptr) refuse_null(argument);
    return *pointer;
  }

  /// The place for a new handle, which is null until the call succeeds.
  template <class T>
  T*& result(const char* argument, T** place) const {
    return at(argument, place) = nullptr;
  }

  /// The object of a handle.
  template <class T>
  std::shared_ptr<T> object(const char* argument, T* handle) const {
    auto found = std::dynamic_pointer_cast<T>(find_handle(handle));
    if (!found) refuse_handle(argument, handle);
    return found;
  }

  /// Destroys a handle, which may be null.
  template <class T>
  void destroy(const char* argument, T* handle) const {
    if (handle == nullptr) return;
    const std::shared_ptr<T> held = object(argument, handle);
    remove_handle(handle);
  }

  /// A struct of options, or its defaults. `first_size` is its size in the release that added it.
  template <class Options>
  Options options(const Options* given, size_t first_size = sizeof(Options)) const {
    Options known{};
    if (given != nullptr) read_options(&known, sizeof known, given, first_size);
    return known;
  }

  /// The value of an enumeration that is numbered from 0 to `last`.
  template <class Enum>
  Enum choice(const char* argument, int32_t value, Enum last) const {
    expect_within(argument, value, static_cast<int>(last));
    return static_cast<Enum>(value);
  }

  /// A list of `count` integers, one for each axis.
  template <class Integer>
  Dims dims(const char* argument, const Integer* values, int32_t count) const {
    expect_within("ndim", count, Dims::max_rank);
    if (count > 0 && values == nullptr) refuse_null(argument);
    Dims result;
    for (int k = 0; k < count; ++k) result.push_back(values[k]);
    return result;
  }

  Device device(const char* argument, plait_device device) const;
  DType dtype(const char* argument, plait_dtype dtype) const;
  /// A type, or nothing for all zeros.
  std::optional<DType> optional_dtype(const char* argument, plait_dtype dtype) const;
  /// A writable view of a tensor.
  View view(const char* argument, const plait_tensor* tensor) const;
  /// A view, or nothing for a null pointer.
  std::optional<View> optional_view(const char* argument, const plait_tensor* tensor) const;

  [[noreturn]] void refuse_null(const char* argument) const;

 private:
  [[noreturn]] void refuse_handle(const char* argument, const void* handle) const;
  void expect_within(const char* argument, int32_t value, int last) const;
  void read_options(void* known, size_t size, const void* given, size_t first_size) const;

  const char* name_;
};

/// Runs body(call) for the C function of that name, and returns its status.
template <class Body>
plait_status guarded(const char* function, const Body& body) noexcept {
  try {
    body(Call(function));
    return PLAIT_OK;
  } catch (...) {
    return status_of_exception(function);
  }
}

}  // namespace plait::detail::c
