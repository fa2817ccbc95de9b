// Trains a self-organising map by the batch rule: each epoch sums the points by nearest landmark,
// and smooths the sums over the map.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <unordered_map>

#include "embedsom/arguments.hpp"
#include "embedsom/epoch.hpp"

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

// The first `count` steps of a Fisher-Yates shuffle, which stores only the entries that it moves.
std::vector<int64_t> starting_ranks(const Operation& op, int64_t available, int count,
                                    uint64_t seed) {
  if (available < count) {
    op.fail("points must have a finite row for each of the ", count, " landmarks, got ", available);
  }
  std::mt19937_64 random(seed);  // its sequence is fixed by the standard, unlike a distribution's
  std::unordered_map<int64_t, int64_t> moved;
  const auto at = [&](int64_t i) -> int64_t& { return moved.try_emplace(i, i).first->second; };
  std::vector<int64_t> drawn(count);
  for (int i = 0; i < count; ++i) {
    std::swap(at(i), at(i + static_cast<int64_t>(random() % static_cast<uint64_t>(available - i))));
    drawn[i] = at(i);
  }
  return drawn;
}

namespace {

/// Returns `count` random finite rows. They are drawn by their rank among the finite rows, so the
/// other rows change nothing. `op` must run where the points lie.
Array starting_rows(const Operation& op, const View& points, int count, uint64_t seed,
                    const ChunkLimits& limits) {
  std::vector<uint8_t> finite(points.shape()[0]);
  Chunks chunks(op, points, 1, limits);
  const auto marks = op.scratch<uint8_t>(chunks.max_rows());
  chunks.for_each([&](int64_t first, const Clouds& chunk) {
    PLAIT_ON_DEVICE(mark_finite_rows, op, chunk, marks.data());
    op.read(finite.data() + first, marks.data(), chunk.count());
  });
  const int64_t available = std::reduce(finite.begin(), finite.end(), int64_t{0});

  std::vector<int64_t> rows = starting_ranks(op, available, count, seed);
  if (available < points.shape()[0]) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int i) { return rows[i]; });
    int64_t row = -1;
    int64_t rank = -1;
    for (const int i : order) {
      while (rank < rows[i]) rank += finite[++row];
      rows[i] = row;
    }
  }
  const Packed list(op, View(rows.data(), {count}));
  Array start = op.scratch(points.dtype(), {count, points.shape()[1]});
  PLAIT_ON_DEVICE(gather_rows, op, points, static_cast<const int64_t*>(list.data()), start);
  return start;
}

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

/// The shape of the float64 array that holds the `Totals` of [G, D] landmarks.
Dims totals_shape(const View& landmarks) {
  const int64_t padded = ceil_div<int64_t>(landmarks.shape()[1] + 1, Totals::alignment);
  return {landmarks.shape()[0], padded * Totals::alignment};
}

Totals totals_in(const Array& sums) {
  return {sums.mutable_data<double>(), sums.shape()[1], static_cast<int>(sums.shape()[0])};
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
  Array moved = op.result(landmarks.dtype(), landmarks.shape());
  const Packed packed(op, landmarks);
  PLAIT_ON_DEVICE(convert_reals, op, packed.data(), landmarks.dtype(), moved);
  const Array sums = Array::copy_of(op.context(), totals);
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

  Array drawn;
  if (!options.init) {
    const Operation beside(points.device() == op.device() ? op.context() : Context::cpu(),
                           op.name());
    drawn = starting_rows(beside, points, count, options.seed, limits);
  }
  Som som{op.result(dtype, {count, dims}), op.result(dtype, {count, map.axes})};
  const Packed start(op, options.init ? *options.init : drawn);
  PLAIT_ON_DEVICE(convert_reals, op, start.data(), dtype, som.landmarks);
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
