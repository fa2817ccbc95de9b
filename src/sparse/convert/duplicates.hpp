// Merging the entries of a table whose coordinates have not been checked.
#pragma once

#include "sparse/convert/entries.hpp"

namespace plait::detail::sparse_ops {

/// Does what check_coordinates and then merge_duplicates do. Where a GPU's sort can compare the
/// coordinates with the shape on its way, the check takes no pass of its own.
PLAIT_PER_DEVICE(void check_and_merge_duplicates(const Operation& op, Entries& entries,
                                                 const Order& order, Duplicates which))

}  // namespace plait::detail::sparse_ops
