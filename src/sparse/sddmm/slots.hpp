// The loops over a tensor's slots that come before and after the sampled product's kernel.
#pragma once

#include "sparse/convert/entries.hpp"

namespace plait::detail::sparse_ops {

/// Returns, for each entry, the sum of its coordinates times `steps`.
PLAIT_PER_DEVICE(HeldColumn weigh_coordinates(const Operation& op, const Entries& entries,
                                              const Dims& steps))

/// Clears the elements of `out` whose slots are fillers of the tensor's last level, which is DELTA.
PLAIT_PER_DEVICE(void clear_fillers(const Operation& op, const Tensor& tensor, const Array& out))

}  // namespace plait::detail::sparse_ops
