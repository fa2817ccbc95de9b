// Copies of any view into a packed array on the operation's device.
#pragma once

#include "core/operation.hpp"
#include "primitives/rows.hpp"

namespace plait::detail {

/// Copies a strided array into packed row-major memory on the same device.
PLAIT_PER_DEVICE(void copy_strided(const Operation& op, const View& source, void* to))

/// Copies packed int64 values to int32, and says whether all of them fit. It waits.
PLAIT_PER_DEVICE(bool narrow_integers(const Operation& op, const int64_t* from, int32_t* to,
                                      int64_t count))

/// An argument's elements, packed, on the operation's device: its own memory if that qualifies,
/// and otherwise a scratch copy. The argument lies on that device or in host memory.
class Packed {
 public:
  Packed() = default;
  Packed(const Operation& op, const View& source);

  const void* data() const { return data_; }

 private:
  Array copy_;
  const void* data_ = nullptr;
};

/// Returns a writer for an array of any integer type.
inline IntegerSink sink_of(const Array& array) {
  return {array.mutable_data(), size_of(array.dtype())};
}

}  // namespace plait::detail
