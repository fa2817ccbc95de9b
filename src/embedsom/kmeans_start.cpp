// Greedy k-means++ (Arthur and Vassilvitskii): each new centre is the best of a few rows that are
// drawn in proportion to their squared distance from the centres so far.
#include "embedsom/kmeans_start.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "embedsom/arguments.hpp"
#include "embedsom/epoch.hpp"
#include "knn/cpu/blocks.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::som {
namespace {

/// The sample has this many rows for each centre, but not fewer than the minimum.
constexpr int64_t sample_rows_per_center = 16;
constexpr int64_t min_sample_rows = 16384;
/// The sample's rows in one task. They stay in the cache for all of a centre's trials.
constexpr int64_t task_rows = 512;

/// Returns random finite rows in host memory. `op` must run where the points lie.
Array draw_sample(const Operation& op, const View& points, int k, uint64_t seed) {
  std::vector<int64_t> finite_rows;
  Chunks chunks(op, points, 1, {});
  const auto marks = op.scratch<uint8_t>(chunks.max_rows());
  std::vector<uint8_t> finite(chunks.max_rows());
  chunks.for_each([&](int64_t first, const Clouds& chunk) {
    PLAIT_ON_DEVICE(mark_finite_rows, op, chunk, marks.data());
    op.read(finite.data(), marks.data(), chunk.count());
    for (int64_t row = 0; row < chunk.count(); ++row) {
      if (finite[row] != 0) finite_rows.push_back(first + row);
    }
  });
  const int64_t available = std::ssize(finite_rows);
  if (available < k) {
    op.fail("points must have a finite row for each of the ", k, " centres, got ", available);
  }
  const int64_t size =
      min(available, clamp<int64_t>(sample_rows_per_center * k, min_sample_rows, INT32_MAX));
  std::vector<int64_t> rows = starting_ranks(op, available, static_cast<int>(size), seed);
  for (int64_t& row : rows) row = finite_rows[row];
  const Packed list(op, View(rows.data(), {size}));
  const Array sample = op.scratch(points.dtype(), {size, points.shape()[1]});
  PLAIT_ON_DEVICE(gather_rows, op, points, static_cast<const int64_t*>(list.data()), sample);
  return to_host(op.context(), sample);
}

template <class T>
void choose_centers(const Operation& host, const Clouds& sample, int k, uint64_t seed, T* centers) {
  using neighbors::cpu::blocks_for;
  const Rows<T> rows = sample.rows<T>();
  const Array memory = neighbors::cpu::in_blocks(host, sample);
  const T* const blocks = memory.data<T>();
  const int64_t tasks = ceil_div(rows.count, task_rows);
  const int64_t stride = tasks * task_rows;
  const int trials = 2 + bit_length(k) * 2 / 3;  // about 2 + ln k
  std::vector<T> least(rows.count, largest_finite<T>);
  std::vector<T> tried(trials * stride);
  std::vector<double> potentials(trials * tasks);
  std::vector<double> cumulative(rows.count);
  std::vector<int64_t> candidates{0};  // the sample is in random order
  std::mt19937_64 random(~seed);       // its sequence is fixed by the standard

  for (int center = 0; center < k; ++center) {
    cpu::parallel_tasks(host.threads(), tasks, [&](int64_t task, int) {
      const int64_t first = task * task_rows;
      const int64_t count = min(task_rows, rows.count - first);
      for (int64_t trial = 0; trial < std::ssize(candidates); ++trial) {
        T* const distances = tried.data() + trial * stride + first;
        cpu::visit_isa([&](auto isa) {
          neighbors::cpu::measure_blocks(isa, blocks + first * rows.dims, blocks_for(count),
                                         rows.dims, rows[candidates[trial]], distances);
        });
        double sum = 0;
        for (int64_t i = 0; i < count; ++i)
          sum += distances[i] = min(distances[i], least[first + i]);
        potentials[trial * tasks + task] = sum;
      }
    });
    int64_t best = 0;
    double lowest = infinity<double>;
    for (int64_t trial = 0; trial < std::ssize(candidates); ++trial) {
      double sum = 0;
      for (int64_t task = 0; task < tasks; ++task) sum += potentials[trial * tasks + task];
      if (sum < lowest) best = trial;
      lowest = min(lowest, sum);
    }
    std::copy_n(rows[candidates[best]], rows.dims, centers + int64_t{center} * rows.dims);
    std::copy_n(tried.data() + best * stride, rows.count, least.begin());

    double total = 0;
    for (int64_t i = 0; i < rows.count; ++i) cumulative[i] = total += least[i];
    candidates.resize(trials);
    for (int64_t& candidate : candidates) {
      const double drawn = static_cast<double>(random() >> 11) * 0x1p-53 * total;
      candidate =
          partition_point(0, rows.count - 1, [&](int64_t i) { return cumulative[i] <= drawn; });
    }
  }
}

}  // namespace

Array kmeans_start(const Operation& op, const View& points, int k, uint64_t seed) {
  const Operation host(op.device().is_cuda() ? Context::cpu() : op.context(), op.name());
  const Array drawn = draw_sample(points.device().is_cuda() ? op : host, points, k, seed);
  const Clouds sample =
      one_cloud(drawn.data(), drawn.dtype(), drawn.shape()[0], static_cast<int>(drawn.shape()[1]));
  Array centers = host.scratch(sample.dtype, {k, sample.dims});
  if (sample.dtype == DType::float32) {
    choose_centers(host, sample, k, seed, centers.mutable_data<float>());
  } else {
    choose_centers(host, sample, k, seed, centers.mutable_data<double>());
  }
  return centers;
}

}  // namespace plait::detail::som
