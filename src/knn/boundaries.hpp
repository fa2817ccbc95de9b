// The boundaries of clouds, with a copy in host memory wherever that costs no extra wait. The host
// needs the clouds' sizes to choose a method for each.
#pragma once

#include <vector>

#include "knn/algorithms.hpp"
#include "primitives/clouds.hpp"

namespace plait::detail::neighbors {

/// Boundaries in host memory.
class HostBoundaries {
 public:
  /// Those of one cloud.
  explicit HostBoundaries(int64_t rows) : batches_{{}, 1, rows} {}
  /// Copies boundaries that lie on the operation's device or on the host. It waits for a GPU's.
  HostBoundaries(const Operation& op, const View& batch_dims, int64_t rows);
  HostBoundaries(const Operation& op, const Batches& batches);

  const Batches& batches() const { return batches_; }

 private:
  Array values_;
  Batches batches_;
};

/// A checked batch_dims argument.
class Boundaries {
 public:
  /// Values on a GPU are checked only with `validate`, and are then read unless they are many.
  Boundaries(const Operation& op, const char* name, const std::optional<View>& batch_dims,
             int64_t rows, bool validate);

  const Batches& batches() const { return batch_.batches(); }
  /// They are missing if they were not read.
  std::optional<HostBoundaries> on_host;

 private:
  BatchArgument batch_;
};

/// The clouds of a search, whose boundaries lie in host memory.
struct CloudSizes {
  Batches queries;
  Batches references;

  /// These return the rows of the clouds [begin, end).
  RowRange queries_of(int64_t begin, int64_t end) const { return rows_of(queries, begin, end); }
  RowRange references_of(int64_t begin, int64_t end) const {
    return rows_of(references, begin, end);
  }

  /// Returns the mean, over the queries of the clouds [begin, end), of the references in their own.
  double mean_references(int64_t begin, int64_t end) const;

 private:
  static RowRange rows_of(const Batches& batches, int64_t begin, int64_t end) {
    return {batches.begin(begin), max(batches.begin(begin), batches.begin(end))};
  }
};

/// The clouds [begin, end): one that is searched `alone`, or some that are searched together.
struct CloudRun {
  int64_t begin;
  int64_t end;
  bool alone;
};

/// Divides the clouds into those that pass `is_large(queries, references)`, and the runs between
/// them. A run without queries is left out.
template <class IsLarge>
std::vector<CloudRun> split_off_large(const CloudSizes& sizes, const IsLarge& is_large) {
  std::vector<CloudRun> runs;
  const auto add = [&](CloudRun run) {
    if (sizes.queries_of(run.begin, run.end).size() > 0) runs.push_back(run);
  };
  int64_t begin = 0;
  for (int64_t cloud = 0; cloud < sizes.queries.clouds; ++cloud) {
    const int64_t queries = sizes.queries_of(cloud, cloud + 1).size();
    const int64_t references = sizes.references_of(cloud, cloud + 1).size();
    if (queries == 0 || references == 0 || !is_large(queries, references)) continue;
    add({begin, cloud, false});
    add({cloud, cloud + 1, true});
    begin = cloud + 1;
  }
  add({begin, sizes.queries.clouds, false});
  return runs;
}

}  // namespace plait::detail::neighbors
