// How the float32 projection kernel divides its work and its shared memory.
#pragma once

#include "embedsom/problem.hpp"
#include "embedsom/tuning.hpp"

namespace plait::detail::som::cuda {

struct ProjectionPlan {
  static constexpr int max_warps = 24;

  /// The threads that share a point: a power of two up to 32.
  int team;
  /// The warps in a block. It is 0 if not even one warp's lists fit, and every point is then fitted
  /// in float64.
  int warps;
  /// Whether half of the pair table, and the layout, are copied to shared memory.
  bool resident;

  /// Returns the words between the lists of two points. An odd multiple of `team` spreads a warp
  /// over the banks.
  PLAIT_INLINE int stride(int m) const { return team * (ceil_div(m, team) | 1); }
  /// A warp has three lists for each of its points: distances, scores and indices.
  PLAIT_INLINE int64_t warp_words(int m) const { return int64_t{3} * (32 / team) * stride(m); }
  PLAIT_INLINE int64_t resident_words(const Projection& problem) const {
    const int64_t count = problem.num_landmarks;
    return resident ? count * problem.axes + count * (count + 1) / 2 : 0;
  }
  int64_t shared_bytes(const Projection& problem) const {
    return 4 * (resident_words(problem) + warps * warp_words(problem.m));
  }
};

inline ProjectionPlan plan_projection(const Projection& problem, int shared_bytes) {
  ProjectionPlan plan{1, 0, true};
  int64_t words = shared_bytes / 4 - plan.resident_words(problem);
  if (words < shared_bytes / 16) {
    plan.resident = false;
    words = min(shared_bytes, max_list_shared_bytes) / 4;
    // Threads that read one row of the table together share its cache lines.
    while (plan.team < 16 && (problem.m < 32 ? 8 : 2) * plan.team <= problem.m) plan.team *= 2;
  }
  while (plan.team < 32 && words / plan.warp_words(problem.m) < 16) plan.team *= 2;
  const int wanted = plan.resident ? ProjectionPlan::max_warps : 16;
  plan.warps = static_cast<int>(min<int64_t>(words / plan.warp_words(problem.m), wanted));
  return plan;
}

}  // namespace plait::detail::som::cuda
