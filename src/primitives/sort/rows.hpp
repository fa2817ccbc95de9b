// The row sort: the stable permutation that orders rows of coordinates, by a radix sort of their
// packed keys.
#pragma once

#include <optional>

#include "core/operation.hpp"
#include "primitives/rows.hpp"

namespace plait::detail {

/// The arguments of the row sort.
struct SortProblem {
  Clouds clouds;
  /// Receives the permutation that sorts each cloud.
  IntegerSink order;
  /// Known limits of the rows. A row outside them lands in a wrong place, but the result is still a
  /// permutation.
  std::optional<Box> bounds = {};
  /// Whether several columns may share one word of the key.
  bool flatten = true;
};

/// Sorts the rows. It takes about 16 bytes of scratch a row, and never waits for the stream.
PLAIT_PER_DEVICE(void sort_rows(const Operation& op, const SortProblem& problem))

}  // namespace plait::detail
