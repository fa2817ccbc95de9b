// The one sort of each device: a stable radix sort of rows by their packed keys.
#pragma once

#include <optional>

#include "core/operation.hpp"
#include "primitives/rows.hpp"

namespace plait::detail {

struct SortProblem {
  Clouds clouds;
  /// Receives the permutation that sorts each cloud.
  IntegerSink order;
  /// A row outside them lands in a wrong place, but the result is still a permutation.
  std::optional<Box> bounds = {};
  bool flatten = true;
};

/// Takes about 16 bytes of scratch a row, and never waits.
PLAIT_PER_DEVICE(void sort_rows(const Operation& op, const SortProblem& problem))

}  // namespace plait::detail
