// Levels as they cross from Python: tuples of (cells, boundaries, order, shape).
#pragma once

#include "call.hpp"
#include "network/levels/levels.hpp"

namespace plait::python {

/// Views a level of plait.nn, whose arrays that package made and keeps to itself.
detail::network::Level level_of(Call& call, nb::handle level);

}  // namespace plait::python
