// k-means by Lloyd's rule. The device searches and sums, with the kernels of train_som. The host
// decides when to stop, and which rows the empty centres take.
#include "plait/kmeans.hpp"

#include <algorithm>
#include <numeric>

#include "embedsom/arguments.hpp"
#include "embedsom/kmeans_start.hpp"
#include "embedsom/lloyd.hpp"

namespace plait {
namespace detail::som {
namespace {

template <class T>
std::vector<T> downloaded(const Operation& op, const T* from, int64_t count) {
  std::vector<T> values(count);
  op.read(values.data(), from, count * sizeof(T));
  return values;
}

template <class T>
class Lloyd {
 public:
  /// `start` is [k, D], in host memory.
  Lloyd(const Operation& op, const View& points, const View& start)
      : op_(op),
        rows_(points.shape()[0]),
        k_(static_cast<int>(start.shape()[0])),
        dims_(static_cast<int>(start.shape()[1])),
        chunks_(op, points, 1, {}),
        centers_(Array::copy_of(op.context(), start)),
        labels_(op.scratch<int32_t>(rows_)),
        earlier_labels_(op.scratch<int32_t>(rows_)),
        distances_(op.scratch<T>(rows_)),
        sums_(op.scratch(DType::float64,
                         {k_, ceil_div(dims_ + 1, Totals::alignment) * Totals::alignment})),
        totals_{sums_.mutable_data<double>(), sums_.shape()[1], k_} {}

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
    const auto sums = op_.scratch<double>(runs);
    PLAIT_ON_DEVICE(finish_labels, op_, labels_.data(),
                    one_cloud(distances_.data(), dtype_of<T>(), rows_, 1),
                    labels.mutable_data<int64_t>(), sums.data());
    const std::vector<double> parts = downloaded(op_, sums.data(), runs);
    return {std::move(centers_), std::move(labels),
            std::accumulate(parts.begin(), parts.end(), 0.0)};
  }

 private:
  /// Labels each row, and if it `sums`, adds up the rows by label. A GPU then skips the distances.
  void assign(bool sums) {
    const Clouds references = one_cloud(centers_.data(), dtype_of<T>(), k_, dims_);
    has_distances_ = !sums || !op_.device().is_cuda();
    if (sums) PLAIT_ON_DEVICE(clear_totals, op_, totals_);
    chunks_.for_each([&](int64_t first, const Clouds& chunk) {
      int32_t* const labels = labels_.data() + first;
      neighbors::SearchProblem problem{
          chunk, references, 1, distances_.data() + first, {labels, 4}};
      problem.needs_distances = has_distances_;
      neighbors::search(op_, problem);
      if (sums) PLAIT_ON_DEVICE(add_to_totals, op_, chunk, labels, totals_);
    });
  }

  /// Gives the empty centres, in order, the rows that are farthest from their own, and sums again.
  void fill_empty() {
    const std::vector<double> totals = downloaded(op_, totals_.data, sums_.size());
    std::vector<int32_t> empty;
    for (int center = 0; center < k_; ++center) {
      if (totals[center * totals_.stride + dims_] == 0) empty.push_back(center);
    }
    std::vector<int32_t> labels = downloaded(op_, labels_.data(), rows_);
    const std::vector<T> distances = downloaded(op_, distances_.data(), rows_);
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < rows_; ++row) {
      if (labels[row] >= 0 && distances[row] > 0) rows.push_back(row);
    }
    const int64_t count = min(std::ssize(rows), std::ssize(empty));
    std::partial_sort(rows.begin(), rows.begin() + count, rows.end(), [&](int64_t a, int64_t b) {
      return neighbors::comes_before(-distances[a], a, -distances[b], b);
    });
    for (int64_t i = 0; i < count; ++i) labels[rows[i]] = empty[i];
    PLAIT_ON_DEVICE(clear_totals, op_, totals_);
    chunks_.for_each([&](int64_t first, const Clouds& chunk) {
      const Packed own(op_, View(labels.data() + first, {chunk.count()}));
      PLAIT_ON_DEVICE(add_to_totals, op_, chunk, static_cast<const int32_t*>(own.data()), totals_);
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
  Scratch<T> distances_;
  Array sums_;
  Totals totals_;
};

/// Checks the given centres, and returns them in host memory.
Array given_start(const Operation& op, const View& points, const View& init, int64_t k) {
  expect_landmarks(op, "init", init, points);
  if (init.shape()[0] != k) {
    op.fail("init must have a row for each of the ", k, " centres, got ", init.shape()[0]);
  }
  const Operation host(Context::cpu(), op.name());
  Array start =
      init.device().is_cuda() ? to_host(op.context(), init) : Array::copy_of(host.context(), init);
  expect_finite(host, "init",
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
  const Array start = options.init ? given_start(op, points, *options.init, k)
                                   : kmeans_start(op, points, static_cast<int>(k), options.seed);
  if (points.dtype() == DType::float32)
    return Lloyd<float>(op, points, start).run(options.iterations);
  return Lloyd<double>(op, points, start).run(options.iterations);
}

}  // namespace plait
