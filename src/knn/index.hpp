// What a KnnIndex holds.
#pragma once

#include "knn/search.hpp"

namespace plait::detail::neighbors {

/// An index's arrays. After an `add` they have room for more rows than they hold.
struct RowStorage {
  /// The references as they were given.
  Array given;
  /// Their working rows, unless the searches read the given ones.
  std::optional<Array> working;
  /// The lengths of StoredRows, where it needs them.
  std::optional<Array> lengths;
  /// Under the cosine, the result of count_zero_rows.
  Array zeros_before;
};

struct KnnIndexState {
  RowStorage storage;
  std::optional<Array> batch_dims;
  std::optional<HostBoundaries> on_host;
  /// The rows that the searches read.
  StoredRows stored{};
  KnnAlgorithm algorithm{};
  Metric metric{};
  /// It covers the first `indexed` rows. The others were added since, and are searched apart.
  ReferenceIndex index;
  int64_t indexed = 0;

  /// Returns an index's state, or null if it was moved from.
  static const KnnIndexState* of(const KnnIndex& index) { return index.state_.get(); }
};

/// Returns the state of an index, which must be whole and on the operation's device.
const KnnIndexState& state_of(const Operation& op, const KnnIndex& index);

}  // namespace plait::detail::neighbors
