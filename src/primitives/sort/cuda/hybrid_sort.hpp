// A column sort for callers that wait for the GPU anyway, and that go on to look for ties.
#pragma once

#include "primitives/sort/columns.hpp"

namespace plait::detail::cuda {

/// What a hybrid sort saw on its way. Where a member is false, it may not have looked.
struct SortReport {
  /// No two rows have the same keys.
  bool is_distinct = false;
  /// Each key's column stays below its limit.
  bool is_within_limits = false;
};

/// Does what sort_columns does, in fewer passes where the keys allow, and may wait.
/// `keys_are_whole` promises that a key has every bit that varies in its column. `limits` is empty,
/// or has an unsigned value for each key, all of which then have bits and columns of 4 bytes.
SortReport hybrid_sort(const Operation& op, int64_t rows, std::vector<HeldColumn>& columns,
                       int kept, const std::vector<SortKey>& keys, bool keys_are_whole,
                       const std::vector<uint32_t>& limits = {});

}  // namespace plait::detail::cuda
