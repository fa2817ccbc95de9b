// A level's rows in the form that spconv's users hold them.
#pragma once

#include "network/levels/levels.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::network {

/// Writes [N, 1 + D] twice: the user's rows of a level, each with its cloud first.
PLAIT_PER_DEVICE(void write_indices(const Operation& op, const Level& level, IntegerSink first,
                                    IntegerSink second))

}  // namespace plait::detail::network
