// Runs a step that has only host code for a caller on any device.
#pragma once

#include "knn/transfers.hpp"

namespace plait::detail::som {

/// Returns work(host, data) on the operation's device. `host` is an operation on the CPU, and
/// `data` holds the elements of `input`, packed in host memory.
template <class Work>
Array on_host(const Operation& op, const View& input, const Work& work) {
  using namespace neighbors;
  const Operation host = host_of(op);
  const Array copy = input.device().is_cuda() ? downloaded(op, input, host) : Array();
  const Packed packed(host, input.device().is_cuda() ? copy : input);
  Array computed = with_host_lists(op, [&] { return work(host, packed.data()); });
  if (!op.device().is_cuda()) return computed;
  Array result = result_from(op, computed);
  op.context().synchronize();
  return result;
}

}  // namespace plait::detail::som
