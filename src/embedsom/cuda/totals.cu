// The sum of each landmark's points. Points are sorted by their nearest landmark, and each run is a
// segment of a segmented reduction. There are no atomics, so the sums repeat bit for bit.
#include "embedsom/kernels.hpp"
#include "embedsom/tuning.hpp"
#include "primitives/segmented_reduce.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::som::cuda {
namespace {

/// The points in the order of their landmarks, as the terms of a segmented sum.
template <class T>
struct PointTerms {
  using Total = double;
  Rows<T> points;
  const int32_t* order;

  PLAIT_INLINE double load(int64_t place, int64_t axis) const { return points[order[place]][axis]; }
  PLAIT_INLINE static double combine(double a, double b) { return a + b; }
};

template <class T>
void add(const Operation& op, const Rows<T>& points, const int32_t* winners, const Totals& totals) {
  const auto sorted = op.scratch<int32_t>(points.count);
  const int32_t* order = sorted.data();
  const Clouds keys{winners, DType::int32, 1, {{nullptr, false}, 1, points.count}};
  sort_rows(op, {keys, {sorted.data(), 4}, Box{{-1}, {totals.landmarks - 1}}});

  const auto boundaries = op.scratch<int32_t>(totals.landmarks + 1);
  int32_t* begins = boundaries.data();
  for_each(op, totals.landmarks + 1, [=] __device__(int64_t landmark) {
    begins[landmark] = static_cast<int32_t>(partition_point(
        0, points.count, [&](int64_t place) { return winners[order[place]] < landmark; }));
  });

  const int dims = points.dims;
  const auto chunks = segmented_reduce<totals_chunk_points, 2>(
      op, points.count, dims, PointTerms<T>{points, order},
      PLAIT_LAMBDA(int64_t first, int64_t last) {
        return winners[order[first]] == winners[order[last]];
      });
  const auto sum_of = chunks.reducer;
  for_each(op, int64_t{totals.landmarks} * dims, [=] __device__(int64_t i) {
    const int64_t landmark = i / dims;
    const int count = begins[landmark + 1] - begins[landmark];
    if (count == 0) return;
    double* row = totals.data + landmark * totals.stride;
    row[i % dims] += sum_of(begins[landmark], begins[landmark + 1], i % dims);
    if (i % dims == 0) row[dims] += count;
  });
}

}  // namespace

void add_to_totals(const Operation& op, const Clouds& points, const int32_t* winners,
                   const Totals& totals) {
  if (points.dtype == DType::float32) {
    add(op, points.rows<float>(), winners, totals);
  } else {
    add(op, points.rows<double>(), winners, totals);
  }
}

}  // namespace plait::detail::som::cuda
