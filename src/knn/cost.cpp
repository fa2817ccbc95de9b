// Times are in nanoseconds, fitted to an H100 and to one Zen 4 core. Only their ratios matter.
#include "knn/cost.hpp"

#include <cmath>

#include "knn/algorithms.hpp"

namespace plait::detail {
namespace {

using enum KnnAlgorithm;

struct Limits {
  int64_t dims = INT64_MAX;
  int64_t k = INT64_MAX;
};

Limits limits_of(KnnAlgorithm algorithm) {
  if (algorithm == bitonic) return {.k = most_bitonic_neighbors};
  if (algorithm == filter) return {.dims = most_filter_dims};
  if (algorithm == spatial) return {.dims = 3};
  return {};
}

/// A shape as the formulas use it.
struct Work {
  Work(KnnAlgorithm algorithm, const SearchShape& shape)
      : queries(static_cast<double>(shape.queries)),
        references(static_cast<double>(shape.references)),
        seen(references / static_cast<double>(shape.clouds)),
        dims(shape.dims),
        words(shape.dtype == DType::float64 ? 2 * dims : dims),
        k(lesser(static_cast<double>(shape.k), seen)),
        entries(k * (1 + std::log(seen / k))),
        unbuilt((algorithm == filter ? shape.has_filter : shape.has_spatial) ? 0 : 1) {}

  double queries;
  double references;
  /// The references of one query's cloud.
  double seen;
  double dims;
  /// The 32-bit words of a row.
  double words;
  double k;
  /// How many references ever enter a list, if they come in no particular order.
  double entries;
  double unbuilt;
};

double time_on_gpu(KnnAlgorithm algorithm, const SearchShape& shape) {
  const Work w(algorithm, shape);
  constexpr double never = infinity<double>;
  // With fewer queries than fill the chip, a kernel takes as long as if they did.
  const auto filled = [&](double least) { return greater(w.queries, least); };
  const double tiled = std::ceil(w.seen / 256) * 256;
  const double long_lists = w.entries * (0.1 + w.k * 1e-3);
  switch (algorithm) {
    case insertion:
      if (shape.k > most_register_neighbors) {
        return 9e3 + filled(8e3) * (tiled * w.words * 7e-5 + long_lists);
      }
      return 4e3 + filled(4e4) * (w.seen * (w.words + 2) * 8e-5 + w.entries * w.k * 7e-4);
    case bitonic:
      return 8e3 + filled(8e3) * (tiled * (w.words + 1) * 7e-5 + 0.3 + w.entries * 0.01);
    case filter:
      if (shape.clouds > 1) return never;
      return 6e4 + w.unbuilt * w.references * w.words * 4e-3 +
             filled(256) * w.seen * (w.dims + 48) * 5e-6 +
             filled(2e3) * (3 + w.k * (w.words * 0.01 + 0.2 + w.k * 1e-3));
    default: return 1e5 + w.unbuilt * w.references * 0.2 + filled(3e4) * (0.3 + w.k * 0.08);
  }
}

double time_on_cpu(KnnAlgorithm algorithm, const SearchShape& shape) {
  const Work w(algorithm, shape);
  const double lists = w.entries * (3 + lesser(w.k, 512.0) * 0.1);
  switch (algorithm) {
    case filter:
      return w.dims * 300 + w.unbuilt * w.references * w.dims * 0.6 +
             w.queries * (w.seen * (w.dims + 6) * 0.01 + w.entries * (20 + w.dims) + lists);
    case spatial: return 2e4 + w.unbuilt * w.references * 30 + w.queries * (150 + w.k * 25);
    default:
      return w.references * w.words * 0.8 + w.queries * (w.seen * (w.words + 2) * 0.02 + lists);
  }
}

}  // namespace

const char* name_of(KnnAlgorithm algorithm) {
  constexpr const char* names[] = {"auto", "insertion", "bitonic", "filter", "spatial"};
  return names[static_cast<int>(algorithm)];
}

void expect_served(const Operation& op, KnnAlgorithm algorithm, int dims, int64_t k) {
  if (algorithm > spatial) op.fail("algorithm is unknown, got ", static_cast<int>(algorithm));
  const Limits limits = limits_of(algorithm);
  if (dims > limits.dims) {
    op.fail("algorithm \"", name_of(algorithm), "\" serves 1 to ", limits.dims, " dimensions, got ",
            dims);
  }
  if (k > limits.k) {
    op.fail("algorithm \"", name_of(algorithm), "\" serves k up to ", limits.k, ", got ", k);
  }
}

KnnAlgorithm choose_algorithm(const SearchShape& shape) {
  const auto time = shape.on_gpu ? time_on_gpu : time_on_cpu;
  KnnAlgorithm best = insertion;
  for (const KnnAlgorithm algorithm : {bitonic, filter, spatial}) {
    const Limits limits = limits_of(algorithm);
    if (shape.dims > limits.dims || shape.k > limits.k) continue;
    if (time(algorithm, shape) < time(best, shape)) best = algorithm;
  }
  return best;
}

}  // namespace plait::detail
