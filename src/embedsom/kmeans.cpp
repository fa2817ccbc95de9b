// k-means by Lloyd's rule. The device searches and sums, with the kernels of train_som. The host
// keeps the labels and the centres, and decides when to stop.
#include "plait/kmeans.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "embedsom/arguments.hpp"
#include "embedsom/kmeans_start.hpp"

namespace plait {
namespace detail::som {
namespace {

template <class T>
class Lloyd {
 public:
  /// `start` is [k, D], packed in host memory.
  Lloyd(const Operation& op, const View& points, const View& start)
      : op_(op),
        k_(static_cast<int>(start.shape()[0])),
        dims_(static_cast<int>(start.shape()[1])),
        chunks_(op, points, 1, {}),
        chunk_distances_(op.scratch<T>(chunks_.max_rows())),
        chunk_labels_(op.scratch<int32_t>(chunks_.max_rows())),
        sums_(op.scratch(DType::float64,
                         {k_, ceil_div(dims_ + 1, Totals::alignment) * Totals::alignment})),
        totals_{sums_.mutable_data<double>(), sums_.shape()[1], k_},
        centers_(start.data<T>(), start.data<T>() + start.size()),
        labels_(points.shape()[0], -1),
        distances_(points.shape()[0]) {}

  KMeans run(int64_t iterations) {
    bool changed = assign();
    for (int64_t iteration = 0; iteration < iterations && changed; ++iteration) {
      move_centers();
      changed = assign();
    }
    double inertia = 0;
    for (size_t row = 0; row < labels_.size(); ++row) {
      if (labels_[row] >= 0) inertia += distances_[row];
    }
    const std::vector<int64_t> labels(labels_.begin(), labels_.end());
    return {Array::copy_of(op_.context(), View(centers_.data(), {k_, dims_})),
            Array::copy_of(op_.context(), View(labels.data(), {std::ssize(labels)})), inertia};
  }

 private:
  /// Labels each row, and sums the rows by label. It says whether any label changed.
  bool assign() {
    const Packed centers(op_, View(centers_.data(), {k_, dims_}));
    const Clouds references = one_cloud(centers.data(), dtype_of<T>(), k_, dims_);
    std::vector<int32_t> found(chunks_.max_rows());
    bool changed = false;
    PLAIT_ON_DEVICE(clear_totals, op_, totals_);
    chunks_.for_each([&](int64_t first, const Clouds& chunk) {
      const int64_t count = chunk.count();
      neighbors::search(op_,
                        {chunk, references, 1, chunk_distances_.data(), {chunk_labels_.data(), 4}});
      PLAIT_ON_DEVICE(add_to_totals, op_, chunk, chunk_labels_.data(), totals_);
      op_.read(distances_.data() + first, chunk_distances_.data(), count * sizeof(T));
      op_.read(found.data(), chunk_labels_.data(), count * sizeof(int32_t));
      changed |= !std::equal(found.begin(), found.begin() + count, labels_.begin() + first);
      std::copy_n(found.begin(), count, labels_.begin() + first);
    });
    return changed;
  }

  std::vector<double> read_totals() const {
    std::vector<double> totals(sums_.size());
    op_.read(totals.data(), sums_.data(), totals.size() * sizeof(double));
    return totals;
  }

  /// Gives the empty centres, in order, the rows that are farthest from their own, and sums again.
  void fill_empty(const std::vector<int32_t>& empty) {
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < std::ssize(labels_); ++row) {
      if (labels_[row] >= 0 && distances_[row] > 0) rows.push_back(row);
    }
    const int64_t count = min(std::ssize(rows), std::ssize(empty));
    std::partial_sort(rows.begin(), rows.begin() + count, rows.end(), [&](int64_t a, int64_t b) {
      return neighbors::comes_before(-distances_[a], a, -distances_[b], b);
    });
    std::vector<int32_t> labels = labels_;
    for (int64_t i = 0; i < count; ++i) labels[rows[i]] = empty[i];
    PLAIT_ON_DEVICE(clear_totals, op_, totals_);
    chunks_.for_each([&](int64_t first, const Clouds& chunk) {
      const Packed own(op_, View(labels.data() + first, {chunk.count()}));
      PLAIT_ON_DEVICE(add_to_totals, op_, chunk, static_cast<const int32_t*>(own.data()), totals_);
    });
  }

  /// Moves each centre to the mean of its rows. One that has none stays where it is.
  void move_centers() {
    std::vector<double> totals = read_totals();
    std::vector<int32_t> empty;
    for (int center = 0; center < k_; ++center) {
      if (totals[center * totals_.stride + dims_] == 0) empty.push_back(center);
    }
    if (!empty.empty()) {
      fill_empty(empty);
      totals = read_totals();
    }
    for (int64_t center = 0; center < k_; ++center) {
      const double* const sums = totals.data() + center * totals_.stride;
      for (int c = 0; c < dims_; ++c) {
        const double mean = sums[c] / sums[dims_];
        if (std::isfinite(mean)) centers_[center * dims_ + c] = static_cast<T>(mean);
      }
    }
  }

  const Operation& op_;
  int k_;
  int dims_;
  Chunks chunks_;
  // These four lie on the device.
  Scratch<T> chunk_distances_;
  Scratch<int32_t> chunk_labels_;
  Array sums_;
  Totals totals_;
  std::vector<T> centers_;
  std::vector<int32_t> labels_;
  std::vector<T> distances_;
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
