// Finishing a column sort on the GPU whose passes have sorted by the keys' leading bits alone.
#pragma once

#include "primitives/sort/columns.hpp"

namespace plait::detail::cuda {

/// The longest run that is ranked.
inline constexpr int max_run = 1024;
/// The most bits after the leading ones. The difference of two such tails fits an int.
inline constexpr int max_tail_bits = 30;

/// What ranking found.
struct Findings {
  int has_ties;
  int has_long_runs;
  int passes_limits;
};

/// Sorts by the tail each run of up to `max_run` rows that agree on the leading bits. The table
/// owns its columns, and those for which `moves` is false are constant within a run. It waits.
/// `limits` is empty, or has for each key the unsigned value that its unit should stay below.
Findings sort_short_runs(const Operation& op, int64_t rows, const std::vector<HeldColumn>& columns,
                         const std::vector<SortKey>& keys, int tail_bits,
                         const std::vector<bool>& moves, const std::vector<uint32_t>& limits);

}  // namespace plait::detail::cuda
