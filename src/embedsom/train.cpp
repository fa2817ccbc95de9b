// Trains a self-organising map by the batch rule: each epoch sums the points by nearest landmark,
// and smooths the sums over the map.
#include <cmath>

#include "embedsom/arguments.hpp"
#include "embedsom/epoch.hpp"
#include "embedsom/sample.hpp"
#include "knn/transfers.hpp"

namespace plait {
namespace detail::som {

/// The limit on a map's size. An epoch takes time in the square of the number of landmarks.
constexpr int64_t max_landmarks = int64_t{1} << 20;

MapShape checked_shape(const Operation& op, const Dims& shape) {
  if (shape.size() != 2 && shape.size() != 3) {
    op.fail("shape must give a 2-D or 3-D layout, got ", shape);
  }
  MapShape map{{1, 1, 1}, shape.size()};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 1) op.fail("shape must be at least 1 on each axis, got ", shape);
    if (shape[axis] > max_landmarks / map.size()) {
      op.fail("shape must give at most ", max_landmarks, " landmarks, got ", shape);
    }
    map.extents[axis] = static_cast<int>(shape[axis]);
  }
  return map;
}

double first_radius(const MapShape& map) {
  const auto pairs_within = [&](int64_t radius) {
    int64_t pairs = 1;
    for (const int64_t extent : map.extents) {
      const int64_t reach = min(radius, extent - 1);
      pairs *= extent + reach * (2 * extent - reach - 1);
    }
    return pairs;
  };
  const auto ranked = [&](int64_t rank) {
    return static_cast<double>(
        partition_point(0, map.longest(), [&](int64_t r) { return pairs_within(r) <= rank; }));
  };
  const double place = 0.67 * (static_cast<double>(map.size()) * map.size() - 1);
  const auto below = static_cast<int64_t>(place);
  return std::lerp(ranked(below), ranked(below + 1), place - std::floor(place));
}

namespace {

void check_options(const Operation& op, const View& points, int count, const SomOptions& options) {
  if (options.radii) {
    for (const double radius : *options.radii) {
      if (!(radius >= 0)) op.fail("radii must not be negative or NaN, got ", radius);
    }
  } else if (options.epochs < 0) {
    op.fail("epochs must not be negative, got ", options.epochs);
  }
  if (!options.init) return;
  expect_landmarks(op, "init", *options.init, points);
  if (options.init->shape()[0] != count) {
    op.fail("init must have a row for each of the ", count, " landmarks, got ",
            options.init->shape()[0]);
  }
}

/// The pass over the points that each epoch makes, with the scratch memory that epochs share.
class EpochPass {
 public:
  EpochPass(const Operation& op, const View& points, const ChunkLimits& limits)
      : op_(op),
        chunks_(op, points, 1, limits),
        distances_(op.scratch(points.dtype(), {chunks_.max_rows()})),
        winners_(op.scratch<int32_t>(chunks_.max_rows())) {}

  /// Sets `totals` to the sum and count of the points that are nearest to each landmark.
  void sum_by_nearest(const Clouds& landmarks, const Totals& totals) {
    PLAIT_ON_DEVICE(clear_totals, op_, totals);
    chunks_.for_each([&](int64_t, const Clouds& chunk) {
      neighbors::SearchProblem problem{
          chunk, landmarks, 1, distances_.mutable_data(), {winners_.data(), 4}};
      problem.needs_distances = false;
      neighbors::search(op_, problem);
      PLAIT_ON_DEVICE(add_to_totals, op_, chunk, winners_.data(), totals);
    });
  }

 private:
  const Operation& op_;
  Chunks chunks_;
  Array distances_;
  Scratch<int32_t> winners_;
};

}  // namespace

Array epoch_totals(const Operation& op, const View& points, const View& landmarks) {
  expect_points(op, points);
  expect_landmarks(op, "landmarks", landmarks, points);
  const Packed packed(op, landmarks);
  const Clouds references = one_cloud(packed.data(), landmarks.dtype(), landmarks.shape()[0],
                                      static_cast<int>(landmarks.shape()[1]));
  Array sums = op.result(DType::float64, totals_shape(landmarks));
  EpochPass(op, points, {}).sum_by_nearest(references, totals_in(sums));
  return sums;
}

Array moved_landmarks(const Operation& op, const View& landmarks, const View& totals,
                      const Dims& shape, double radius) {
  const MapShape map = checked_shape(op, shape);
  expect_points(op, landmarks);
  if (landmarks.shape()[0] != map.size() || totals.shape() != totals_shape(landmarks)) {
    op.fail("landmarks ", landmarks.shape(), " and totals ", totals.shape(), " must fit the map ",
            shape);
  }
  Array moved = neighbors::result_from(op, landmarks);
  const Array sums = neighbors::result_from(op, totals);
  PLAIT_ON_DEVICE(move_landmarks, op, map, radius, totals_in(sums), moved);
  return moved;
}

Som train(const Operation& op, const View& points, const Dims& shape, const SomOptions& options,
          const ChunkLimits& limits) {
  expect_points(op, points);
  const MapShape map = checked_shape(op, shape);
  const int count = map.size();
  check_options(op, points, count, options);
  const DType dtype = points.dtype();
  const int dims = static_cast<int>(points.shape()[1]);

  const Array drawn =
      options.init ? Array()
                   : random_rows(op, points, {count, count, "landmarks"}, options.seed, limits);
  Som som{neighbors::result_from(op, options.init ? *options.init : drawn),
          op.result(dtype, {count, map.axes})};
  const Clouds landmarks = one_cloud(som.landmarks.data(), dtype, count, dims);
  if (options.init && options.validate) expect_finite(op, "init", landmarks);
  PLAIT_ON_DEVICE(fill_layout, op, map, som.layout);

  EpochPass pass(op, points, limits);
  const Array sums = op.scratch(DType::float64, totals_shape(som.landmarks));
  const Totals totals = totals_in(sums);
  const int64_t epochs = options.radii ? std::ssize(*options.radii) : options.epochs;
  const double widest = first_radius(map);
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    pass.sum_by_nearest(landmarks, totals);
    const double progress =
        static_cast<double>(epoch) / static_cast<double>(max<int64_t>(epochs - 1, 1));
    const double radius = options.radii ? (*options.radii)[epoch] : widest * (1 - progress);
    PLAIT_ON_DEVICE(move_landmarks, op, map, radius, totals, som.landmarks);
  }
  return som;
}

}  // namespace detail::som

Som train_som(const Context& context, const View& points, const Dims& shape,
              const SomOptions& options) {
  return detail::som::train({context, "train_som"}, points, shape, options);
}

}  // namespace plait
