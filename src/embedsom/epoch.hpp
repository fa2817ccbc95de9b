// The steps of train_som one at a time, for a caller that spreads the points over processes.
// Each process sums its own points, the totals are added, and the landmarks are moved once.
#pragma once

#include "core/operation.hpp"

namespace plait::detail::som {

/// Sums `points` by nearest landmark, and returns the `Totals` as a float64 array. The totals of
/// several parts add up to those of the whole.
Array epoch_totals(const Operation& op, const View& points, const View& landmarks);

/// Returns the landmarks of a map of this `shape` after an epoch with these totals and radius.
Array moved_landmarks(const Operation& op, const View& landmarks, const View& totals,
                      const Dims& shape, double radius);

}  // namespace plait::detail::som
