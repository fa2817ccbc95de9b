// What a KnnIndex holds.
#pragma once

#include "knn/search.hpp"

namespace plait::detail::neighbors {

struct KnnIndexState {
  Array references;
  std::optional<Array> batch_dims;
  Clouds points{};
  KnnAlgorithm algorithm{};
  ReferenceIndex index;

  /// Returns an index's state, or null if it was moved from.
  static const KnnIndexState* of(const KnnIndex& index) { return index.state_.get(); }
};

}  // namespace plait::detail::neighbors
