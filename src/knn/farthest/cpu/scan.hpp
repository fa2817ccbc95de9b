// The SIMD entry points of the CPU's farthest-point sampling, which work on one cloud.
#pragma once

#include "knn/farthest/farthest.hpp"

namespace plait::detail::neighbors::cpu {

/// One cloud, in a tree of its own or, if `blocks` is not null, in plain blocks.
template <class T>
struct SampledCloud {
  /// All the points, and the cloud's rows among them.
  Rows<T> points;
  int64_t begin;
  int64_t end;
  Tree tree;
  const T* blocks;
  /// The least distance of each place in the leaves or blocks.
  T* least;
};

/// Sets the least distances of a cloud whose tree or blocks are filled.
template <class Isa, class T>
void begin_sampling(Isa, const SampledCloud<T>& cloud);

/// Picks a row, and returns the next to pick.
template <class Isa, class T>
Candidate<T> pick_row(Isa, const SampledCloud<T>& cloud, int32_t row);

}  // namespace plait::detail::neighbors::cpu
