// How the GPU divides a farthest-point sampling. It is plain arithmetic, so that it can be tested
// on the host.
#pragma once

#include "knn/farthest/farthest.hpp"

namespace plait::detail::neighbors::cuda {

inline constexpr int max_sampling_threads = 512;
/// A thread keeps rows of up to 3 dimensions in its registers: this many bytes of each column.
inline constexpr int held_column_bytes = 64;

/// A cloud that needs several blocks gets at least this many, since a warp reads their picks at
/// once.
inline constexpr int usual_team = 32;

struct SamplingPlan {
  /// The blocks that share a cloud. If they are several, the launch is cooperative.
  int team;
  int threads;
};

/// Plans for `clouds` clouds of at most `rows` rows. A cloud gets as few threads as can hold it,
/// since each pick waits for all of them, and wider rows get more threads in proportion.
inline SamplingPlan plan_sampling(int64_t clouds, int64_t rows, int dims, int value_bytes,
                                  int multiprocessors) {
  const int held = held_column_bytes / value_bytes;
  const int64_t each = dims <= tree_axes ? held : max(held / 2 / ceil_div(dims, tree_axes), 1);
  const int64_t wanted = max<int64_t>(ceil_div(rows, each), 1);
  const int64_t needed = ceil_div<int64_t>(wanted, max_sampling_threads);
  const int64_t team = min(needed > 1 ? max<int64_t>(needed, usual_team) : 1,
                           max<int64_t>(multiprocessors / clouds, 1));
  const int64_t threads = min<int64_t>(ceil_div(wanted, 32 * team) * 32, max_sampling_threads);
  return {static_cast<int>(team), static_cast<int>(threads)};
}

}  // namespace plait::detail::neighbors::cuda
