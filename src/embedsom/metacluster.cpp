// Metaclusters: agglomerative clustering of a map's landmarks by average linkage.
//
// A cluster goes by its lowest landmark. Each keeps a lower bound on its distance to the higher
// clusters, and searches them again only when that bound is the least of all, as in Müllner's
// generic algorithm. Unlike a chain of nearest neighbours, that merges ties in a stated order.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "embedsom/on_host.hpp"
#include "plait/cytometry.hpp"
#include "primitives/cpu/loops.hpp"

namespace plait {
namespace detail::som {
namespace {

/// The limit on G, at which the table of pairs takes 1 GiB.
constexpr int64_t max_clustered = 16384;

/// The landmarks in float64, scaled by a power of two so that no squared distance overflows.
std::vector<double> scaled_rows(const Operation& op, const View& landmarks, const void* data) {
  std::vector<double> rows(landmarks.size());
  double largest = 0;
  for (int64_t i = 0; i < landmarks.size(); ++i) {
    rows[i] = landmarks.dtype() == DType::float32 ? static_cast<const float*>(data)[i]
                                                  : static_cast<const double*>(data)[i];
    if (!std::isfinite(rows[i])) {
      op.fail("landmarks must be finite, got NaN or infinity in row ", i / landmarks.shape()[1]);
    }
    largest = max(largest, std::abs(rows[i]));
  }
  const int exponent = largest > 0 ? std::ilogb(largest) : 0;
  for (double& value : rows) value = std::ldexp(value, -exponent);
  return rows;
}

class AverageLinkage {
 public:
  AverageLinkage(const Operation& op, const std::vector<double>& rows, int64_t count, int64_t dims)
      : op_(op),
        count_(count),
        sums_(op.scratch<double>(count * (count - 1) / 2)),
        sizes_(count, 1),
        parents_(count),
        nearest_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
    cpu::parallel_tasks(op.threads(), count, [&](int64_t low, int) {
      for (int64_t high = low + 1; high < count; ++high) {
        double square = 0;
        for (int64_t d = 0; d < dims; ++d) {
          const double difference = rows[low * dims + d] - rows[high * dims + d];
          square += difference * difference;
        }
        sum(low, high) = std::sqrt(square);
      }
      search(low);
    });
  }

  /// Merges the nearest two clusters.
  void merge() {
    const int64_t low = lower_of_nearest_pair();
    const int64_t high = nearest_[low].cluster;
    sizes_[low] += sizes_[high];
    sizes_[high] = 0;
    parents_[high] = low;
    nearest_[high] = {};
    cpu::for_each(op_, count_, [&](int64_t other) {
      if (other == low || sizes_[other] == 0) return;
      sum(min(low, other), max(low, other)) += sum(min(high, other), max(high, other));
      Nearest& known = nearest_[other];
      if (known.cluster == low || known.cluster == high) known.cluster = unknown;
      if (other < low && mean(other, low) <= known.distance) known = {mean(other, low), unknown};
    });
    search(low);
  }

  /// Writes each landmark's cluster.
  void number(int64_t* clusters) const {
    int64_t next = 0;
    for (int64_t i = 0; i < count_; ++i) {
      clusters[i] = parents_[i] == i ? next++ : clusters[parents_[i]];
    }
  }

 private:
  static constexpr int64_t unknown = -1;

  /// The nearest higher cluster. If that is unknown, the distance is only a lower bound.
  struct Nearest {
    double distance = std::numeric_limits<double>::infinity();
    int64_t cluster = unknown;
  };

  /// The sum of the distances between the landmarks of two clusters. Unlike a running mean, it
  /// keeps whole distances exact, and so keeps their ties.
  double& sum(int64_t low, int64_t high) const {
    return sums_.data()[low * (2 * count_ - low - 1) / 2 + (high - low - 1)];
  }
  double mean(int64_t low, int64_t high) const {
    return sum(low, high) / static_cast<double>(sizes_[low] * sizes_[high]);
  }

  void search(int64_t low) {
    Nearest best;
    for (int64_t high = low + 1; high < count_; ++high) {
      if (sizes_[high] > 0 && mean(low, high) < best.distance) best = {mean(low, high), high};
    }
    nearest_[low] = best;
  }

  int64_t lower_of_nearest_pair() {
    while (true) {
      const auto least = std::ranges::min_element(nearest_, {}, &Nearest::distance);
      const int64_t low = least - nearest_.begin();
      if (least->cluster != unknown) return low;
      search(low);
    }
  }

  const Operation& op_;
  int64_t count_;
  Scratch<double> sums_;
  std::vector<int64_t> sizes_;    ///< 0 for a cluster that has joined a lower one
  std::vector<int64_t> parents_;  ///< that lower cluster, or else the cluster itself
  std::vector<Nearest> nearest_;
};

}  // namespace
}  // namespace detail::som

Array metacluster(const Context& context, const View& landmarks, std::int64_t n) {
  PLAIT_USING_SUBJECT(som);
  const Operation op(context, "metacluster");
  op.expect_on_device_or_host("landmarks", landmarks);
  if (landmarks.dtype() != DType::float32 && landmarks.dtype() != DType::float64) {
    op.fail<TypeError>("landmarks must be float32 or float64, got ", landmarks.dtype());
  }
  op.expect_rank("landmarks", landmarks, 2, "[G, D]");
  const int64_t count = landmarks.shape()[0];
  if (count > max_clustered) {
    op.fail("there can be at most ", max_clustered, " landmarks, got ", count);
  }
  if (n < min<int64_t>(count, 1) || n > count) {
    op.fail("the number of clusters must be from 1 to the ", count, " landmarks, got ", n);
  }
  return on_host(op, landmarks, [&](const Operation& host, const void* data) {
    AverageLinkage linkage(host, scaled_rows(host, landmarks, data), count, landmarks.shape()[1]);
    for (int64_t clusters = count; clusters > n; --clusters) linkage.merge();
    Array result = host.result(DType::int64, {count});
    linkage.number(result.mutable_data<int64_t>());
    return result;
  });
}

}  // namespace plait
