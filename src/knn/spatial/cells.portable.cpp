// Finds each point's cell in a CellGrid, on both devices.
#include "knn/spatial/grid.hpp"
#include "primitives/loops.hpp"

namespace plait::detail::neighbors::PLAIT_BACKEND {

void find_cells(const Operation& op, const Clouds& points, const CellGrid* grid,
                IntegerSink cells) {
  const int dims = points.dims;
  const void* const data = points.data;
  const bool wide = points.dtype == DType::float64;
  for_each(
      op, points.count(), PLAIT_LAMBDA(int64_t row) {
        for (int axis = 0; axis < dims; ++axis) {
          const int64_t i = row * dims + axis;
          const double value =
              wide ? static_cast<const double*>(data)[i] : static_cast<const float*>(data)[i];
          cells.set(i, grid->cell(axis, value, CellGrid::depth_for(dims)));
        }
      });
}

}  // namespace plait::detail::neighbors::PLAIT_BACKEND
