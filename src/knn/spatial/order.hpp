// Points in the order of a Hilbert curve.
#pragma once

#include "core/operation.hpp"
#include "knn/spatial/grid.hpp"

namespace plait::detail::neighbors {

struct CurveOrder {
  /// Each row's int64 key.
  Array keys;
  /// The rows of each cloud, by key: int32 where they fit.
  Array rows;
};

/// For one point or more.
PLAIT_PER_DEVICE(void fit_grid(const Operation& op, const Clouds& points, CellGrid* grid))

/// Writes [count, dims] cells.
PLAIT_PER_DEVICE(void find_cells(const Operation& op, const Clouds& points, const CellGrid* grid,
                                 IntegerSink cells))

}  // namespace plait::detail::neighbors
