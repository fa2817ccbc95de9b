// Fits a CellGrid to a sample of the points, on the CPU.
#include <algorithm>

#include "knn/spatial/grid.hpp"

namespace plait::detail::neighbors::cpu {

void fit_grid(const Operation& /*op*/, const Clouds& points, CellGrid* grid) {
  constexpr int count = CellGrid::size;
  const auto sample =
      points.dtype == DType::float32 ? CellGrid::sample<float> : CellGrid::sample<double>;
  double extent = 0;
  for (int axis = 0; axis < points.dims; ++axis) {
    double* const sorted = grid->samples[axis];
    for (int i = 0; i < count; ++i) sorted[i] = sample(points, i, axis);
    std::sort(sorted, sorted + count);
    double intervals[count];
    for (int i = 0; i < count; ++i) intervals[i] = CellGrid::interval_below(sorted, i);
    const auto finite = count - std::count(intervals, intervals + count, infinity<double>);
    std::nth_element(intervals, intervals + finite / 2, intervals + count);
    if (finite > 0) extent = max(extent, intervals[finite / 2] * static_cast<double>(finite));
  }
  grid->per_reach = CellGrid::per_reach_of(extent);

  double length = 0;
  for (int axis = 0; axis < points.dims; ++axis) {
    double place = 1;
    for (int i = 0; i < count; ++i) {
      place += CellGrid::width(CellGrid::interval_below(grid->samples[axis], i), grid->per_reach);
      grid->places[axis][i] = place;
    }
    length = max(length, place + 1);
  }
  grid->per_length = 1 / length;
}

}  // namespace plait::detail::neighbors::cpu
