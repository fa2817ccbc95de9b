// Array, the owning array that operations return.
#pragma once

#include "plait/context.hpp"
#include "plait/view.hpp"

namespace plait {

namespace detail {
class Operation;
}

/// A packed row-major array that owns its memory. It can be moved but not copied, and is accepted
/// wherever a View is.
class Array : public View {
 public:
  /// Makes an array with no elements.
  Array() noexcept;
  /// Takes over the memory of `other`, which is left empty.
  Array(Array&& other) noexcept;
  /// Releases this array's memory and takes over that of `other`. Returns this array.
  Array& operator=(Array&& other) noexcept;
  ~Array();

  /// Returns an uninitialised array of `dtype` and `shape` on the device of `context`.
  static Array empty(const Context& context, DType dtype, const Dims& shape);
  /// Returns a packed copy of `source` on the device of `context`. The source lies on that device
  /// or in host memory.
  static Array copy_of(const Context& context, const View& source);

  /// Returns the block that the allocator gave for this array.
  const Block& block() const { return block_; }

 private:
  friend class detail::Operation;
  Array(Allocator& allocator, const Request& request, const Block& block);

  Allocator* allocator_ = nullptr;
  Block block_;
};

/// Returns a packed copy of `source` in host memory. The source lies on the device of `context`.
/// This waits for the stream, so the copy can be read at once.
Array to_host(const Context& context, const View& source);

}  // namespace plait
