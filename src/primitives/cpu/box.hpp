// Bounding boxes on the CPU.
#pragma once

#include "primitives/rows.hpp"

namespace plait::detail::cpu {

/// The limits of one or more rows, on one thread.
template <class Isa, class T>
Box bounding_box(Isa, Rows<T> rows);

}  // namespace plait::detail::cpu
