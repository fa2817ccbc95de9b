// k-means by Lloyd's rule. The device searches and sums, with the kernels of train_som. The host
// decides when to stop, and which rows the empty centres take.
#include "plait/kmeans.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "embedsom/arguments.hpp"
#include "embedsom/kmeans_start.hpp"
#include "embedsom/lloyd.hpp"
#include "knn/transfers.hpp"

namespace plait {
namespace detail::som {
namespace {

template <class T>
class Lloyd {
 public:
  Lloyd(const Operation& op, const View& points, Array start)
      : op_(op),
        rows_(points.shape()[0]),
        k_(static_cast<int>(start.shape()[0])),
        dims_(static_cast<int>(start.shape()[1])),
        chunks_(op, points, 1, {}),
        centers_(std::move(start)),
        labels_(op.scratch<int32_t>(rows_)),
        earlier_labels_(op.scratch<int32_t>(rows_)),
        distances_(op.scratch(dtype_of<T>(), {rows_})),
        sums_(op.scratch(DType::float64, totals_shape(centers_))),
        totals_(totals_in(sums_)) {}

  KMeans run(int64_t iterations) {
    const auto progress = op_.scratch<Progress>(1);
    for (int64_t iteration = 0;; ++iteration) {
      const bool is_last = iteration == iterations;
      assign(!is_last);
      if (is_last) break;
      const Labels labels{labels_.data(), iteration > 0 ? earlier_labels_.data() : nullptr, rows_};
      PLAIT_ON_DEVICE(find_progress, op_, labels, totals_, dims_, progress.data());
      const Progress found = op_.read(progress.data());
      if (!has_distances_ && (found.changed == 0 || found.has_empty != 0)) assign(false);
      if (found.changed == 0) break;
      if (found.has_empty != 0) fill_empty();
      PLAIT_ON_DEVICE(move_centers, op_, totals_, centers_);
      std::swap(labels_, earlier_labels_);
    }
    Array labels = op_.result(DType::int64, {rows_});
    const int64_t runs = ceil_div<int64_t>(rows_, inertia_run);
    const Array sums = op_.scratch(DType::float64, {runs});
    PLAIT_ON_DEVICE(finish_labels, op_, labels_.data(),
                    one_cloud(distances_.data(), dtype_of<T>(), rows_, 1),
                    labels.mutable_data<int64_t>(), sums.mutable_data<double>());
    const Array parts = on_host(sums);
    return {std::move(centers_), std::move(labels),
            std::accumulate(parts.data<double>(), parts.data<double>() + runs, 0.0)};
  }

 private:
  Array on_host(const View& values) const {
    return neighbors::downloaded(op_, values, {Context::cpu(), op_.name()});
  }

  /// Labels each row, and if it `sums`, adds up the rows by label. A GPU then skips the distances.
  void assign(bool sums) {
    const Clouds references = one_cloud(centers_.data(), dtype_of<T>(), k_, dims_);
    has_distances_ = !sums || !op_.device().is_cuda();
    if (sums) PLAIT_ON_DEVICE(clear_totals, op_, totals_);
    chunks_.for_each([&](int64_t first, const Clouds& chunk) {
      int32_t* const labels = labels_.data() + first;
      neighbors::SearchProblem problem{
          chunk, references, 1, distances_.mutable_data<T>() + first, {labels, 4}};
      problem.needs_distances = has_distances_;
      neighbors::search(op_, problem);
      if (sums) PLAIT_ON_DEVICE(add_to_totals, op_, chunk, labels, totals_);
    });
  }

  /// Returns up to `count` labelled rows that do not lie on their centres, the farthest first.
  std::vector<int64_t> farthest_rows(int64_t count) const {
    const Array memory = on_host(distances_);
    const T* const distances = memory.data<T>();
    const auto is_farther = [&](int64_t a, int64_t b) {
      return neighbors::comes_before(-distances[a], a, -distances[b], b);
    };
    std::vector<int64_t> heap;
    T bound = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      if (distances[row] <= bound || distances[row] == infinity<T>) continue;
      if (std::ssize(heap) == count) {
        std::ranges::pop_heap(heap, is_farther);
        heap.pop_back();
      }
      heap.push_back(row);
      std::ranges::push_heap(heap, is_farther);
      if (std::ssize(heap) == count) bound = distances[heap[0]];
    }
    std::ranges::sort_heap(heap, is_farther);
    return heap;
  }

  /// Gives the empty centres, in order, the rows that are farthest from their own, and sums again.
  void fill_empty() {
    const Array sizes =
        on_host(View(totals_.data + dims_, DType::float64, {k_}, {totals_.stride}, op_.device()));
    std::vector<int64_t> empty;
    for (int center = 0; center < k_; ++center) {
      if (sizes.data<double>()[center] == 0) empty.push_back(center);
    }
    const std::vector<int64_t> rows = farthest_rows(std::ssize(empty));
    const int64_t count = std::ssize(rows);
    if (count == 0) return;
    const Packed moved(op_, View(rows.data(), {count}));
    const Packed takers(op_, View(empty.data(), {count}));
    int32_t* const members = earlier_labels_.data();  // which have been compared already
    PLAIT_ON_DEVICE(relabel, op_, labels_.data(), rows_,
                    {static_cast<const int64_t*>(moved.data()),
                     static_cast<const int64_t*>(takers.data()), count},
                    members);
    PLAIT_ON_DEVICE(clear_totals, op_, totals_);
    chunks_.for_each([&](int64_t first, const Clouds& chunk) {
      PLAIT_ON_DEVICE(add_to_totals, op_, chunk, members + first, totals_);
    });
  }

  const Operation& op_;
  int64_t rows_;
  int k_;
  int dims_;
  Chunks chunks_;
  bool has_distances_ = false;
  // The rest lies on the device.
  Array centers_;
  Scratch<int32_t> labels_;
  Scratch<int32_t> earlier_labels_;
  Array distances_;
  Array sums_;
  Totals totals_;
};

/// Checks the given centres, and returns a copy on the device.
Array given_start(const Operation& op, const View& points, const View& init, int64_t k) {
  expect_landmarks(op, "init", init, points);
  if (init.shape()[0] != k) {
    op.fail("init must have a row for each of the ", k, " centres, got ", init.shape()[0]);
  }
  Array start = neighbors::result_from(op, init);
  expect_finite(op, "init",
                one_cloud(start.data(), init.dtype(), k, static_cast<int>(init.shape()[1])));
  return start;
}

}  // namespace
}  // namespace detail::som

KMeans kmeans(const Context& context, const View& points, std::int64_t k,
              const KMeansOptions& options) {
  PLAIT_USING_SUBJECT(som);
  const Operation op(context, "kmeans");
  expect_points(op, points);
  if (k < 1 || k >= INT32_MAX) op.fail("k must be from 1 to ", INT32_MAX - 1, ", got ", k);
  if (options.iterations < 0) op.fail("iterations must not be negative, got ", options.iterations);
  Array start = options.init ? given_start(op, points, *options.init, k)
                             : kmeans_start(op, points, static_cast<int>(k), options.seed);
  return neighbors::with_host_lists(op, [&] {
    return points.dtype() == DType::float32
               ? Lloyd<float>(op, points, std::move(start)).run(options.iterations)
               : Lloyd<double>(op, points, std::move(start)).run(options.iterations);
  });
}

}  // namespace plait
