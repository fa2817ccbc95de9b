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
};

const char* name_of(KnnAlgorithm algorithm);

/// Throws ValueError if a forced algorithm cannot serve these dimensions and this k.
void expect_served(const Operation& op, KnnAlgorithm algorithm, int dims, int64_t k);

/// Whether the filter should run as the GPU's bitmask filter.
bool prefers_bitmask_filter(const SearchShape& shape);

/// Returns the algorithm with the least estimated time. It never picks one that would wait for the
/// GPU.
KnnAlgorithm choose_algorithm(const SearchShape& shape);

}  // namespace plait::detail::neighbors
