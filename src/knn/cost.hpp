// Which algorithms can serve a search, and which is expected to be the fastest.
#pragma once

#include "knn/problem.hpp"

namespace plait::detail::neighbors {

struct SearchShape {
  int64_t queries;
  int64_t references;
  int64_t clouds;
  int dims;
  int64_t k;
  DType dtype;
  bool on_gpu;
  /// How many times as fast the device's float32 arithmetic is as its float64.
  int float64_ratio = 2;
  /// Which indexes are already built.
  bool has_filter = false;
  bool has_spatial = false;
  bool products = false;
  /// The references in the mean query's cloud, where the clouds' sizes are known.
  std::optional<double> cloud_size = {};
};

const char* name_of(KnnAlgorithm algorithm);

/// Throws ValueError if a forced algorithm cannot serve these dimensions and this k.
void expect_served(const Operation& op, KnnAlgorithm algorithm, int dims, int64_t k);

/// Whether the filter should run as the GPU's bitmask filter.
bool prefers_bitmask_filter(const SearchShape& shape);

/// Whether a GPU should take one cloud of a batch out, and run the filter on it alone. The batch
/// would otherwise be searched by brute force.
bool prefers_filter_alone(const SearchShape& batch, int64_t queries, int64_t references);

/// Returns the algorithm with the least estimated time. For several clouds on a GPU that is never
/// the filter, which takes one at a time.
KnnAlgorithm choose_algorithm(const SearchShape& shape);

}  // namespace plait::detail::neighbors
