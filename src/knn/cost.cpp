// Times are in nanoseconds, fitted to an H100 and to one Zen 4 core. Only their ratios matter.
#include "knn/cost.hpp"

#include <cmath>

#include "knn/algorithms.hpp"

namespace plait::detail::neighbors {
namespace {

using enum KnnAlgorithm;

struct Limits {
  int64_t dims = INT64_MAX;
  int64_t k = INT64_MAX;
};

Limits limits_of(KnnAlgorithm algorithm) {
  if (algorithm == bitonic) return {.k = max_bitonic_neighbors};
  if (algorithm == filter) return {.dims = max_filter_dims};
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
        terms(shape.dtype == DType::float64 ? max(shape.float64_ratio, 2) * dims : dims),
        k(min(static_cast<double>(shape.k), seen)),
        entries(k * (1 + std::log(seen / k))),
        unbuilt((algorithm == filter ? shape.has_filter : shape.has_spatial) ? 0 : 1) {}

  double queries;
  double references;
  /// The references of one query's cloud.
  double seen;
  double dims;
  /// The 32-bit words of a row.
  double words;
  /// The arithmetic of one exact distance, counted in float32 terms.
  double terms;
  double k;
  /// How many references ever enter a list, if they come in no particular order.
  double entries;
  double unbuilt;
};

double time_on_gpu(KnnAlgorithm algorithm, const SearchShape& shape) {
  const Work w(algorithm, shape);
  // With fewer queries than fill the chip, a kernel takes as long as if they did.
  const auto filled = [&](double least) { return max(w.queries, least); };
  const double wide = w.words / w.dims;
  const double long_list = 2 + w.k * (shape.k <= 100 ? 0.08 + w.k * 4e-4 : 0.2);
  if (algorithm == spatial) {
    const double list = shape.k <= 256 ? 0.5 + w.k * 0.05 : w.k * w.k * 1e-3;
    return 3e4 + w.unbuilt * (7e4 + w.references * 0.13) + filled(8e3) * list * wide;
  }
  if (algorithm == filter) {
    if (shape.clouds > 1) return infinity<double>;
    const double score = w.dims <= 128 ? 2.5e-4 + w.dims * 2e-6 : w.dims * 7e-6;
    return 4.5e4 + w.unbuilt * w.references * w.words * 3e-3 + filled(256) * w.seen * score +
           filled(2e3) * (0.8 + long_list + w.k * w.terms * 1e-3);
  }
  if (algorithm == insertion && shape.k <= max_register_neighbors) {
    const int capacity = cuda::register_capacity(static_cast<int>(shape.k));
    const double word =
        w.words <= 32 ? 8.5e-5 : 1.05e-4;  // longer queries are staged again and again
    const double lists = w.entries * (capacity + 4) * 2.8e-4;
    return 1e4 + filled(4e4) * (w.seen * (w.terms + 2) * word + lists);
  }
  const auto slices = static_cast<double>(cuda::slices_of(static_cast<int64_t>(w.seen), shape.k));
  const double lists = algorithm == bitonic ? 0.5 + w.entries * 0.013 : 3 + w.entries * 0.028;
  return 1.2e4 + w.references * w.words * 5e-3 +
         filled(1e4 / slices) * (std::ceil(w.seen / 256) * 256 * (w.terms + 4) * 8e-5 + lists);
}

double time_on_cpu(KnnAlgorithm algorithm, const SearchShape& shape) {
  const Work w(algorithm, shape);
  if (algorithm == spatial) {
    return 2e4 + w.unbuilt * w.references * 130 + w.queries * (300 + w.k * 35);
  }
  const double lists = w.entries * (3 + min(w.k, 512.0) * 0.1);
  if (algorithm == filter) {
    return w.dims * 300 + w.unbuilt * w.references * (6 + w.dims * 0.9) +
           w.queries * (w.seen * (w.dims + 4) * 0.013 + w.entries * (25 + w.dims * 0.5) + lists);
  }
  return w.references * w.words + w.queries * (w.seen * (w.words + 2) * 0.025 + lists);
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

}  // namespace plait::detail::neighbors
