// Owning arrays.
#pragma once

#include "plait/context.hpp"
#include "plait/view.hpp"

namespace plait {

namespace detail {
class Operation;
}

/// A packed row-major array that owns its memory. It moves, and passes wherever a View does.
class Array : public View {
 public:
  Array() = default;
  Array(Array&& other) noexcept;
  Array& operator=(Array&& other) noexcept;
  ~Array();

  /// An uninitialised array on the context's device.
  static Array empty(const Context& context, DType dtype, const Dims& shape);
  /// A packed copy on the context's device. The source lies there or in host memory.
  static Array copy_of(const Context& context, const View& source);

  /// What the allocator returned.
  const Block& block() const { return block_; }

 private:
  friend class detail::Operation;
  Array(Allocator& allocator, const Request& request, const Block& block);

  Allocator* allocator_ = nullptr;
  Block block_;
};

/// A finished, packed copy in host memory of an array on the context's device.
Array to_host(const Context& context, const View& source);

}  // namespace plait
