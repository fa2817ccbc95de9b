// Binary searches, for the host and for kernels.
#pragma once

#include "core/portable.hpp"

namespace plait::detail {

/// The first i in [begin, end) for which `before(i)` is false, or `end`.
template <class Before>
PLAIT_INLINE int64_t partition_point(int64_t begin, int64_t end, const Before& before) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (before(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// The last i in [low, high] for which `holds(i)` is true. It is taken to hold at `low`. This finds
/// the row of an entry among the offsets of compressed rows.
template <class Index, class Holds>
PLAIT_INLINE Index last_where(Index low, Index high, const Holds& holds) {
  while (low < high) {
    const Index middle = high - (high - low) / 2;
    const bool is_before = holds(middle);
    low = is_before ? middle : low;
    high = is_before ? high : middle - 1;
  }
  return low;
}

}  // namespace plait::detail
