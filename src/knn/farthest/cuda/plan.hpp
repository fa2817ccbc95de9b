// How the GPU divides a farthest-point sampling. It is plain arithmetic, so that it can be tested
// on the host.
#pragma once

#include <utility>
#include <vector>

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

/// Block `blocks.size() + c`, if a launch has it, samples cloud c alone unless that is listed. So
/// many small clouds need no table.
struct SamplingPlan {
  std::vector<SamplingBlock> blocks;
  /// The rows from which a cloud is listed in `blocks`.
  int64_t min_listed_rows;
  std::vector<SamplingLaunch> launches;
};

/// Returns the rows that one thread takes. A cloud gets as few threads as can hold it, since each
/// pick waits for all of them, and wider rows get more threads in proportion.
inline int64_t thread_rows(int dims, int value_bytes) {
  const int held = held_column_bytes / value_bytes;
  return dims <= tree_axes ? held : max(held / 2 / ceil_div(dims, tree_axes), 1);
}

/// Gives each cloud a block, and a large one up to its share of the multiprocessors by its rows
/// times its picks. If the blocks are too many to run at once, the teams get a launch of their own.
inline SamplingPlan plan_sampling(const SampledClouds& clouds, int dims, int value_bytes,
                                  int multiprocessors) {
  const auto work_of = [](const CloudPicks& cloud) {
    const int64_t rows = cloud.end - cloud.begin;
    return static_cast<double>(rows * min(rows, cloud.end_pick - cloud.first_pick));
  };
  const int64_t each = thread_rows(dims, value_bytes);
  const int64_t block_rows = each * max_sampling_threads;
  const auto threads_for = [&](int64_t rows, int64_t team) {
    const int64_t warps = ceil_div(rows, each * 32 * team);
    return static_cast<int>(clamp<int64_t>(32 * warps, 32, max_sampling_threads));
  };
  SamplingPlan plan{{}, clouds.size() > multiprocessors ? block_rows + 1 : 0, {}};
  std::vector<CloudPicks> listed;
  int64_t largest_unlisted = -1;
  for (int64_t number = 0, begin = 0; number < clouds.size(); ++number) {
    const int64_t end = clouds.batches.begin(number + 1);
    const int64_t rows = end - std::exchange(begin, end);
    if (rows < plan.min_listed_rows) {
      largest_unlisted = max(largest_unlisted, rows);
    } else if (const CloudPicks cloud = clouds[number]; cloud.end_pick > cloud.first_pick) {
      listed.push_back(cloud);
    }
  }
  double work = 0;
  for (int64_t number = 0; !listed.empty() && number < clouds.size(); ++number) {
    work += work_of(clouds[number]);
  }

  for (const bool shared : {true, false}) {
    SamplingLaunch launch{std::ssize(plan.blocks), 0, 0, shared};
    for (const CloudPicks& cloud : listed) {
      const int64_t rows = cloud.end - cloud.begin;
      int64_t team = 1;
      if (rows > block_rows) {
        const auto share = static_cast<int64_t>(multiprocessors * work_of(cloud) / work);
        team = clamp<int64_t>(share, 1, max<int64_t>(ceil_div(rows, block_rows), usual_team));
      }
      if ((team > 1) != shared) continue;
      for (int32_t member = 0; member < team; ++member) {
        plan.blocks.push_back({cloud, static_cast<int32_t>(team), member});
      }
      launch.threads = max(launch.threads, threads_for(rows, team));
    }
    launch.end = std::ssize(plan.blocks);
    if (!shared && largest_unlisted >= 0) {
      launch.end += clouds.size();
      launch.threads = max(launch.threads, threads_for(largest_unlisted, 1));
    }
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
