// Points are sorted by winner. Each landmark's run is cut into parts; a thread sums one column of
// one part, and another then adds the parts in order. No atomics, so the sums repeat bit for bit.
#include "embedsom/kernels.hpp"
#include "primitives/cuda/loops.cuh"
#include "primitives/sort/rows.hpp"

namespace plait::detail::som::cuda {
namespace {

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

  // Parts have one length, so that a crowded landmark gets many. Landmark l's first part is number
  // begins[l] / length + l, which leaves room for each landmark's last, partial one.
  constexpr int length = 128;
  const int dims = points.dims;
  const int64_t parts = points.count / length + totals.landmarks;
  const auto scratch = op.scratch<double>(parts * dims);
  double* partials = scratch.data();
  for_each(op, parts * dims, [=] __device__(int64_t i) {
    const int64_t part = i / dims;
    const int64_t landmark =
        partition_point(1, totals.landmarks,
                        [&](int64_t next) { return begins[next] / length + next <= part; }) -
        1;
    const int64_t first = begins[landmark] + (part - landmark - begins[landmark] / length) * length;
    if (first < begins[landmark]) return;  // among the rows that have no winner
    const int64_t end = min<int64_t>(first + length, begins[landmark + 1]);
    const T* column = points.data + i % dims;
    double sum = 0;
#pragma unroll 8
    for (int64_t place = first; place < end; ++place) sum += column[int64_t{order[place]} * dims];
    partials[i] = sum;
  });

  for_each(op, int64_t{totals.landmarks} * dims, [=] __device__(int64_t i) {
    const int64_t landmark = i / dims;
    const int count = begins[landmark + 1] - begins[landmark];
    const double* partial = partials + (begins[landmark] / length + landmark) * dims + i % dims;
    double sum = 0;
#pragma unroll 8
    for (int64_t part = 0; part < ceil_div(count, length); ++part) sum += partial[part * dims];
    double* row = totals.data + landmark * totals.stride;
    row[i % dims] += sum;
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
