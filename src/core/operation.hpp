// One call of a public function: its context, its name for messages, its checks and its memory.
#pragma once

#include "core/cuda/runtime.hpp"
#include "core/message.hpp"
#include "core/types.hpp"
#include "plait/array.hpp"

// Declares a function in both detail::cpu and detail::cuda.
#define PLAIT_PER_DEVICE(...) \
  namespace cpu {             \
  __VA_ARGS__;                \
  }                           \
  namespace cuda {            \
  __VA_ARGS__;                \
  }

// Calls cpu::function or cuda::function with the operation as the first argument.
// A build without CUDA has no GPU context, and so needs no GPU functions.
#if PLAIT_HAS_CUDA
#define PLAIT_ON_DEVICE(function, op, ...) \
  ((op).device().is_cuda() ? cuda::function(op, __VA_ARGS__) : cpu::function(op, __VA_ARGS__))
#else
#define PLAIT_ON_DEVICE(function, op, ...) cpu::function(op, __VA_ARGS__)
#endif

namespace plait::detail {

/// A scratch array of a known type.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(Array bytes) : bytes_(std::move(bytes)) {}
  T* data() const { return static_cast<T*>(bytes_.block().data); }

 private:
  Array bytes_;
};

/// One call of a public function. Internal functions take it as their first argument.
class Operation {
 public:
  /// Selects the context's GPU while it lives.
  Operation(const Context& context, const char* name)
      : context_(context), name_(name), scope_(context.device()) {}

  const char* name() const { return name_; }
  const Context& context() const { return context_; }
  Device device() const { return context_.device(); }
  Stream stream() const { return context_.stream(); }
  int threads() const { return context_.threads(); }

  /// Throws `Exception` with a message that begins with the operation's name.
  template <class Exception = ValueError, class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    detail::fail<Exception>(name_, parts...);
  }

  /// Each of these checks one argument, and throws an error that names it.
  void expect_on_device(const char* argument, const View& view) const;
  void expect_on_device_or_host(const char* argument, const View& view) const;
  void expect_index_type(const char* argument, DType dtype) const;
  /// Checks an argument's number of axes. `form` is the expected shape in words, such as "[N, D]".
  void expect_rank(const char* argument, const View& view, int rank, const char* form) const;

  /// Allocate uninitialised arrays: a result for the caller, or scratch that the call releases.
  Array result(DType dtype, const Dims& shape) const { return allocate(dtype, shape, false); }
  Array scratch(DType dtype, const Dims& shape) const { return allocate(dtype, shape, true); }
  template <class T>
  Scratch<T> scratch(int64_t count) const {
    return Scratch<T>(scratch(DType::uint8, {count, sizeof(T)}));
  }

  /// Copies from the device to the host, waiting for the stream.
  void read(void* to, const void* from, size_t bytes) const;
  template <class T>
  T read(const T* from) const {
    T value{};
    read(&value, from, sizeof(T));
    return value;
  }

 private:
  Array allocate(DType dtype, const Dims& shape, bool scratch) const;

  Context context_;
  const char* name_;
  cuda::DeviceScope scope_;
};

}  // namespace plait::detail
