// Farthest-point sampling as plain loops, on both devices. Each cloud has `width` * `width` lanes.
// For each pick, a lane updates every (width * width)-th row and keeps the farthest, a second loop
// folds each `width` lanes, and a third folds those and records the pick.
#include "primitives/loops.hpp"
#include "knn/algorithms.hpp"
#include "knn/farthest/farthest.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::neighbors::PLAIT_BACKEND {
namespace {

constexpr int64_t max_width = 128;

template <class T>
PLAIT_INLINE Candidate<T> farther(Candidate<T> a, Candidate<T> b) {
  return comes_before(-b.distance, b.row, -a.distance, a.row) ? b : a;
}

template <class T>
PLAIT_INLINE Candidate<T> farthest_of(const Candidate<T>* candidates, int64_t count, int64_t step) {
  Candidate<T> best = candidates[0];
  for (int64_t i = 1; i < count; ++i) best = farther(best, candidates[i * step]);
  return best;
}

template <class T>
void sample(const Operation& op, const FarthestProblem& problem) {
  const Rows<T> points = problem.points.rows<T>();
  const int64_t count = std::ssize(problem.clouds);
  int64_t steps = 0;
  for (const CloudPicks& cloud : problem.clouds) {
    steps = max(steps, min(cloud.end_pick - cloud.first_pick, cloud.end - cloud.begin));
  }
  int64_t width = 1;
  while (width < max_width && 4 * width * width * count <= points.count) width *= 2;
  const int64_t lanes = width * width;

  const auto* const bytes = reinterpret_cast<const uint8_t*>(problem.clouds.data());
  const Packed table(op, View(bytes, {count * int64_t{sizeof(CloudPicks)}}));
  const auto least_memory = op.scratch<T>(points.count);
  const auto candidate_memory = op.scratch<Candidate<T>>(count * (lanes + width));
  const auto* const clouds = static_cast<const CloudPicks*>(table.data());
  T* const least = least_memory.data();
  Candidate<T>* const of_lanes = candidate_memory.data();
  Candidate<T>* const of_groups = of_lanes + count * lanes;
  int64_t* const indices = problem.indices;
  T* const distances = static_cast<T*>(problem.distances);

  for_each(
      op, problem.clouds.back().end_pick, PLAIT_LAMBDA(int64_t i) {
        indices[i] = -1;
        distances[i] = infinity<T>;
      });
  for_each(
      op, points.count, PLAIT_LAMBDA(int64_t row) {
        least[row] = is_finite_row(points[row], points.dims) ? infinity<T> : T{-1};
      });
  for (int64_t step = 0; step < steps; ++step) {
    for_each(
        op, count * lanes, PLAIT_LAMBDA(int64_t i) {
          const CloudPicks cloud = clouds[i / lanes];
          const int64_t pick = cloud.first_pick + step;
          const int64_t end = pick < cloud.end_pick ? cloud.end : 0;
          const int64_t last = step > 0 && pick < cloud.end_pick ? indices[pick - 1] : -1;
          Candidate<T> best{-1, no_index};
          for (int64_t row = cloud.begin + i % lanes; row < end; row += lanes) {
            if (last >= 0) {
              const T distance = squared_distance(points[last], points[row], points.dims);
              least[row] = row == last ? T{-1} : min(least[row], distance);
            }
            best = farther(best, {least[row], static_cast<int32_t>(row)});
          }
          of_lanes[i] = best;
        });
    for_each(
        op, count * width, PLAIT_LAMBDA(int64_t i) {
          of_groups[i] = farthest_of(of_lanes + i / width * lanes + i % width, width, width);
        });
    for_each(
        op, count, PLAIT_LAMBDA(int64_t i) {
          const CloudPicks cloud = clouds[i];
          const Candidate<T> best = farthest_of(of_groups + i * width, width, 1);
          if (best.distance < 0) return;
          const bool starts = step == 0 && least[cloud.start] >= 0;
          indices[cloud.first_pick + step] = starts ? cloud.start : best.row;
          distances[cloud.first_pick + step] = best.distance;
        });
  }
}

}  // namespace

void sample_by_loops(const Operation& op, const FarthestProblem& problem) {
  visit_points(problem.points.dtype, [&]<class T>(T) { sample<T>(op, problem); });
}

}  // namespace plait::detail::neighbors::PLAIT_BACKEND
