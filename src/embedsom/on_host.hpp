// Runs a step that has only host code for a caller on any device.
#pragma once

#include "primitives/copy.hpp"

namespace plait::detail::som {

/// Returns work(host, data) on the operation's device. `host` is an operation on the CPU, and
/// `data` holds the elements of `input`, packed in host memory.
template <class Work>
Array on_host(const Operation& op, const View& input, const Work& work) {
  if (!op.device().is_cuda()) return work(op, Packed(op, input).data());
  const Operation host(Context::cpu(), op.name());
  const Array copy = input.device().is_cuda() ? to_host(op.context(), input)
                                              : Array::copy_of(host.context(), input);
  const Array computed = work(host, copy.data());
  Array result = Array::copy_of(op.context(), computed);
  op.context().synchronize();
  return result;
}

}  // namespace plait::detail::som
