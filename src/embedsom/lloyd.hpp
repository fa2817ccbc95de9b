// The steps of k-means beside the search and the sums, for both devices.
#pragma once

#include "embedsom/kernels.hpp"

namespace plait::detail::som {

/// The inertia is summed in runs of this many rows, and then over the runs, on every device.
inline constexpr int inertia_run = 256;

struct Labels {
  const int32_t* current;
  /// Those of the iteration before, or null if there was none.
  const int32_t* earlier;
  int64_t count;
};

/// Flags for what the host must know after an iteration.
struct Progress {
  int32_t changed;
  int32_t has_empty;
};

PLAIT_PER_DEVICE(void find_progress(const Operation& op, const Labels& labels, const Totals& totals,
                                    int dims, Progress* progress))

/// Some rows, and a centre for each.
struct Moves {
  const int64_t* rows;
  const int64_t* centers;
  int64_t count;
};

/// Copies `count` labels, and gives the rows that move their new centres.
PLAIT_PER_DEVICE(void relabel(const Operation& op, const int32_t* labels, int64_t count,
                              const Moves& moves, int32_t* to))

/// Moves each centre to the mean of its rows. One that has none stays where it is.
PLAIT_PER_DEVICE(void move_centers(const Operation& op, const Totals& totals, const Array& centers))

/// Widens the labels, and sums the distances of each run's labelled rows.
PLAIT_PER_DEVICE(void finish_labels(const Operation& op, const int32_t* labels,
                                    const Clouds& distances, int64_t* widened, double* sums))

}  // namespace plait::detail::som
