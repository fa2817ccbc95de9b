// A column sort for callers that wait for the GPU anyway, and that go on to look for ties.
#pragma once

#include "primitives/sort/columns.hpp"

namespace plait::detail::cuda {

/// Does what sort_columns does, in fewer passes where the keys allow, and may wait. It returns
/// false if it saw that no two rows have the same keys. `keys_are_whole` promises that a key
/// has every bit that varies in its column.
bool hybrid_sort(const Operation& op, int64_t rows, std::vector<HeldColumn>& columns, int kept,
                 const std::vector<SortKey>& keys, bool keys_are_whole);

}  // namespace plait::detail::cuda
