// A checked farthest-point sampling.
//
// Each row keeps its least squared distance to the picks so far. That starts at infinity, and is -1
// for a row that cannot be picked, because it is not finite or was picked already.
#pragma once

#include "core/operation.hpp"
#include "knn/spatial/tree.hpp"

namespace plait::detail::neighbors {

/// One cloud's part of the work. All five count from the start of the points or of the result.
struct CloudPicks {
  int64_t begin;
  int64_t end;
  int64_t start;
  int64_t first_pick;
  int64_t end_pick;
};

/// The work of each cloud. Its arrays lie all in host memory, or all on a GPU.
struct SampledClouds {
  Batches batches;
  /// [clouds + 1]: the place of each cloud's first pick. If it is null, each has `picks`.
  const int64_t* first_picks;
  int64_t picks;
  /// [clouds]: each cloud's first pick, counted within it. If it is null, that is `start` for all.
  const int64_t* starts;
  int64_t start;

  PLAIT_INLINE int64_t size() const { return batches.clouds; }
  PLAIT_INLINE int64_t first_pick(int64_t cloud) const {
    return first_picks != nullptr ? first_picks[cloud] : cloud * picks;
  }
  PLAIT_INLINE CloudPicks operator[](int64_t cloud) const {
    const int64_t begin = batches.begin(cloud);
    const int64_t end = batches.begin(cloud + 1);
    return {begin, end, begin + min(starts != nullptr ? starts[cloud] : start, end - begin),
            first_pick(cloud), first_pick(cloud + 1)};
  }
};

struct FarthestProblem {
  /// Working rows.
  Clouds points;
  /// In host memory.
  SampledClouds clouds;
  int64_t* indices;
  void* distances;
};

/// A row and its least distance. With a negative distance it stands for no row.
template <class T>
struct Candidate {
  T distance;
  int32_t row;
};

/// The CPU samples each cloud on one thread, with a tree of boxes where that pays. A GPU makes all
/// picks of all clouds in one or two launches.
PLAIT_PER_DEVICE(void sample_farthest(const Operation& op, const FarthestProblem& problem))

}  // namespace plait::detail::neighbors
