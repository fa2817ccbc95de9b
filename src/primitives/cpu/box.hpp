// Bounding boxes on the CPU.
#pragma once

#include "primitives/rows.hpp"

namespace plait::detail::cpu {

/// Returns the bounding box of one or more rows. It runs on the calling thread.
template <class Isa, class T>
Box bounding_box(Isa, Rows<T> rows);

}  // namespace plait::detail::cpu
