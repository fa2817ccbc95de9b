// Pruning, the first step of a union, and the map from cells to points, on both devices.
#include "coords/sets.hpp"

#include <cmath>

#include "primitives/copy.hpp"
#include "primitives/select.hpp"

namespace plait::detail::coords::PLAIT_BACKEND {
namespace {

PLAIT_INLINE int64_t coordinate(const Clouds& clouds, int64_t row, int axis) {
  return Integers{clouds.data, clouds.dtype == DType::int64}[row * clouds.dims + axis];
}

PLAIT_INLINE void copy_row(const Clouds& from, int64_t row, const IntegerSink& to, int64_t place) {
  for (int axis = 0; axis < from.dims; ++axis) {
    to.set(place * from.dims + axis, coordinate(from, row, axis));
  }
}

/// The cell of a set's grid that a point lies in, and how far along each axis it lies, from 0 to 1.
struct Position {
  int64_t low[max_dims];
  double fraction[max_dims];
};

/// Returns false for a point that is not finite, or so far out that its corners could overflow.
PLAIT_INLINE bool locate(const InterpolationProblem& problem, int64_t point, Position& position) {
  const Clouds& points = problem.points;
  for (int axis = 0; axis < points.dims; ++axis) {
    const double given = points.dtype == DType::float64 ? points.rows<double>()[point][axis]
                                                        : points.rows<float>()[point][axis];
    const double scaled = given / problem.voxel_size[axis];
    if (!(fabs(scaled) < 0x1p62)) return false;
    const int64_t stride = problem.stride[axis];
    const auto cell = static_cast<int64_t>(floor(scaled));
    const int64_t rest = stride == 1 ? 0 : cell % stride;
    position.low[axis] = cell - (rest < 0 ? rest + stride : rest);
    position.fraction[axis] =
        (scaled - static_cast<double>(position.low[axis])) / static_cast<double>(stride);
  }
  return true;
}

/// A thread owns a point. Its corners come in sorted order, so each search starts where the last
/// one ended. A corner with the same first coordinate as the last one lies near it, and is found by
/// galloping.
PLAIT_INLINE void map_point(const InterpolationProblem& problem, int64_t point) {
  const Clouds& cells = problem.cells;
  const int64_t cloud = problem.point_clouds.data != nullptr
                            ? problem.point_clouds[point]
                            : problem.points.batches.cloud_of(point);
  Position position{};
  const bool found = cloud >= 0 && cloud < cells.batches.clouds && locate(problem, point, position);
  int64_t row = found ? cells.batches.begin(cloud) : 0;
  const int64_t end = found ? cells.batches.begin(cloud + 1) : 0;
  for (int corner = 0; corner < problem.corners; ++corner) {
    const auto is_high = [&](int axis) { return (corner >> (cells.dims - 1 - axis) & 1) != 0; };
    const auto compare = [&](int64_t other) {
      int order = 0;
      for (int axis = 0; axis < cells.dims; ++axis) {
        order = compare_next(order, coordinate(cells, other, axis),
                             position.low[axis] + (is_high(axis) ? problem.stride[axis] : 0));
      }
      return order;
    };
    const auto not_after = [&](int64_t other) { return compare(other) <= 0; };
    const int64_t start = row;
    const bool is_near = corner % (1 << (cells.dims - 1)) != 0;
    int64_t limit = is_near ? row : end;
    for (int64_t step = 1; limit < end && not_after(limit); step *= 2) {
      row = limit + 1;
      limit = min(limit + step, end);
    }
    row = partition_point(row, limit, not_after);

    const int64_t entry = corner * problem.points.count() + point;
    const bool hit = row > start && compare(row - 1) == 0;
    problem.kernel_map[entry] = hit ? static_cast<int32_t>(row - 1) : -1;
    double weight = found ? 1 : 0;
    for (int axis = 0; axis < cells.dims; ++axis) {
      weight *= is_high(axis) ? position.fraction[axis] : 1 - position.fraction[axis];
    }
    if (problem.weights != nullptr) problem.weights[entry] = static_cast<float>(weight);
    if (problem.wide_weights != nullptr) problem.wide_weights[entry] = weight;
  }
}

}  // namespace

PrunedCoordinates prune(const Operation& op, const Clouds& clouds, const uint8_t* mask,
                        std::optional<DType> boundaries) {
  const Selection kept =
      select(op, clouds.count(), PLAIT_LAMBDA(int64_t row) { return mask[row] != 0; });
  PrunedCoordinates result{op.result(clouds.dtype, {kept.count, clouds.dims}),
                           op.result(DType::int64, {1, kept.count}),
                           {}};
  const IntegerSink rows = sink_of(result.coordinates);
  auto* sources = result.kernel_map.mutable_data<int64_t>();
  const auto keep_row = PLAIT_LAMBDA(int64_t place, int64_t row) {
    copy_row(clouds, row, rows, place);
    sources[place] = row;
  };
  for_each_selected(op, kept, keep_row);
  if (!boundaries) return result;

  const IntegerSink ends =
      sink_of(result.batch_dims.emplace(op.result(*boundaries, {clouds.batches.clouds + 1})));
  const SelectionView view = kept.view;
  const auto count_before = PLAIT_LAMBDA(int64_t cloud) {
    ends.set(cloud, view.rank(clouds.batches.begin(cloud)));
  };
  for_each(op, clouds.batches.clouds + 1, count_before);
  return result;
}

void concatenate_clouds(const Operation& op, const Clouds& first, const Clouds& second,
                        IntegerSink rows, int64_t* boundaries) {
  const auto place_row = PLAIT_LAMBDA(int64_t i) {
    if (i < first.count()) {
      copy_row(first, i, rows, i + second.batches.begin(first.batches.cloud_of(i)));
    } else {
      const int64_t row = i - first.count();
      copy_row(second, row, rows, row + first.batches.begin(second.batches.cloud_of(row) + 1));
    }
  };
  for_each(op, first.count() + second.count(), place_row);
  const auto add_boundaries = PLAIT_LAMBDA(int64_t cloud) {
    boundaries[cloud] = first.batches.begin(cloud) + second.batches.begin(cloud);
  };
  for_each(op, first.batches.clouds + 1, add_boundaries);
}

void map_points(const Operation& op, const InterpolationProblem& problem) {
  for_each(op, problem.points.count(), PLAIT_LAMBDA(int64_t point) { map_point(problem, point); });
}

}  // namespace plait::detail::coords::PLAIT_BACKEND
