// Prefix sums.
#pragma once

#include "core/operation.hpp"

namespace plait::detail {

/// Replaces each value with the sum of those before it.
PLAIT_PER_DEVICE(void exclusive_scan(const Operation& op, int64_t* values, int64_t count))

}  // namespace plait::detail
