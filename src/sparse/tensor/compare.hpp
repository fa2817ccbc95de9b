// Comparing two arrays, to notice that a caller has changed one that a tensor shares.
#pragma once

#include "core/operation.hpp"

namespace plait::detail::sparse_ops {

/// Whether two packed arrays of `bytes` bytes hold the same bits. It waits for a GPU.
PLAIT_PER_DEVICE(bool equal_bytes(const Operation& op, const void* first, const void* second,
                                  int64_t bytes))

}  // namespace plait::detail::sparse_ops
