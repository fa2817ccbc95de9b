// Copies between devices and types, and the host's own allocations. Where memory runs out, their
// errors name the operation, which those of Array::copy_of and to_host do not.
#pragma once

#include <new>

#include "primitives/copy.hpp"

namespace plait::detail::neighbors {

/// Returns an operation of the same name on the CPU, which is `op` itself if that runs there.
inline Operation host_of(const Operation& op) {
  return {op.device().is_cuda() ? Context::cpu() : op.context(), op.name()};
}

/// Copies a view, which lies on the operation's device or on the host, into a result.
inline Array result_from(const Operation& op, const View& source) {
  Array result = op.result(source.dtype(), source.shape());
  if (source.device() == op.device()) {
    PLAIT_ON_DEVICE(copy_strided, op, source, result.mutable_data());
  } else {
    detail::cuda::upload(op.name(), op.stream(), result.mutable_data(),
                         Packed(host_of(op), source).data(),
                         source.size() * size_of(source.dtype()));
  }
  return result;
}

/// Copies a view on the device of `op` into a result of `host`. It waits for the GPU.
inline Array downloaded(const Operation& op, const View& source, const Operation& host) {
  Array result = host.result(source.dtype(), source.shape());
  op.read(result.mutable_data(), Packed(op, source).data(),
          source.size() * size_of(source.dtype()));
  return result;
}

/// Converts contiguous real values of type `dtype` to the floating type of `to`, and fills it.
PLAIT_PER_DEVICE(void convert_reals(const Operation& op, const void* from, DType dtype,
                                    const View& to))

/// Returns work(), which may keep lists in the standard containers.
template <class Work>
auto with_host_lists(const Operation& op, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    op.fail<MemoryError>("the scratch does not fit in the memory of ", Device());
  }
}

}  // namespace plait::detail::neighbors
