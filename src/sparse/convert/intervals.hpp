// The levels in which each parent has an interval of coordinates, with a slot for every one of
// them: CONST_OFFSET, VAR_OFFSET, and a compact RANGE, whose intervals are called stripes.
#pragma once

#include "sparse/convert/draft.hpp"

namespace plait::detail::sparse_ops {

/// The intervals of a level, end to end. Parents and positions are counted across batches.
struct Intervals {
  int64_t parents = 0;
  /// [parents + 1]: the position of each parent's first child.
  Scratch<int64_t> starts;
  /// [parents]: its coordinate.
  Scratch<int64_t> lows;
  /// Lengths are cut to this, so that their sum cannot wrap. A total that reaches it is too low.
  int64_t max_length = INT64_MAX;
};

/// Finds the stripes of the compact RANGE at level `at`, from the diagonals that `reader` gives for
/// the levels before it. Of the level's pos it needs only the size. It never waits.
PLAIT_PER_DEVICE(Intervals find_stripes(const Operation& op, const Tensor& tensor,
                                        const Reader& reader, int at))

/// Writes a level that has intervals, moves the draft down to it, and returns each entry's
/// position. The children of an offset level must ascend. It waits.
PLAIT_PER_DEVICE(HeldColumn write_intervals(const Operation& op, Draft& draft, int at,
                                            const Children& children))

}  // namespace plait::detail::sparse_ops
