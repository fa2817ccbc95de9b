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

/// One block's part of the work.
struct SamplingBlock {
  CloudPicks cloud;
  /// The number of blocks that share the cloud, and this one's place among them.
  int32_t team;
  int32_t member;
};

/// The blocks [begin, end) of a plan. If any of them share a cloud, they must all run at once.
struct SamplingLaunch {
  int64_t begin;
  int64_t end;
  int threads;
  bool cooperative;
};

struct SamplingPlan {
  std::vector<SamplingBlock> blocks;
  std::vector<SamplingLaunch> launches;
};

/// Returns the threads that a cloud can use. It gets as few as can hold it, since each pick waits
/// for all of them, and wider rows get more threads in proportion.
inline int64_t wanted_threads(const CloudPicks& cloud, int dims, int value_bytes) {
  const int held = held_column_bytes / value_bytes;
  const int64_t each = dims <= tree_axes ? held : max(held / 2 / ceil_div(dims, tree_axes), 1);
  return max<int64_t>(ceil_div(cloud.end - cloud.begin, each), 1);
}

/// Gives each cloud a block, and a large one up to its share of the multiprocessors by its rows
/// times its picks. If the blocks are too many to run at once, the teams get a launch of their own.
inline SamplingPlan plan_sampling(const std::vector<CloudPicks>& clouds, int dims, int value_bytes,
                                  int multiprocessors) {
  const auto work_of = [](const CloudPicks& cloud) {
    const auto rows = static_cast<double>(cloud.end - cloud.begin);
    return rows * min(rows, static_cast<double>(cloud.end_pick - cloud.first_pick));
  };
  double work = 0;
  for (const CloudPicks& cloud : clouds) work += work_of(cloud);

  SamplingPlan plan;
  plan.blocks.reserve(clouds.size() + multiprocessors);
  for (const bool shared : {true, false}) {
    SamplingLaunch launch{std::ssize(plan.blocks), 0, 0, shared};
    for (const CloudPicks& cloud : clouds) {
      const int64_t wanted = wanted_threads(cloud, dims, value_bytes);
      int64_t team = ceil_div<int64_t>(wanted, max_sampling_threads);
      if (team > 1) {
        const auto share = static_cast<int64_t>(multiprocessors * work_of(cloud) / max(work, 1.0));
        team = clamp<int64_t>(share, 1, max<int64_t>(team, usual_team));
      }
      if ((team > 1) != shared || cloud.end_pick == cloud.first_pick) continue;
      for (int32_t member = 0; member < team; ++member) {
        plan.blocks.push_back({cloud, static_cast<int32_t>(team), member});
      }
      const int64_t threads = min<int64_t>(ceil_div(wanted, 32 * team) * 32, max_sampling_threads);
      launch.threads = max(launch.threads, static_cast<int>(threads));
    }
    launch.end = std::ssize(plan.blocks);
    if (!plan.launches.empty() && launch.end <= multiprocessors) {
      plan.launches[0].end = launch.end;
      plan.launches[0].threads = max(plan.launches[0].threads, launch.threads);
    } else if (launch.end > launch.begin) {
      plan.launches.push_back(launch);
    }
  }
  return plan;
}

}  // namespace plait::detail::neighbors::cuda
