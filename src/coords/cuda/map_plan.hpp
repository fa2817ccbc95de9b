// How the GPU divides a kernel map among blocks. It needs no CUDA headers.
#pragma once

#include "coords/map_problem.hpp"

namespace plait::detail::cuda {

struct MapPlan {
  static constexpr int threads = 256;
  static constexpr int most_offsets = 128;
  static constexpr int most_window_bytes = 32 * 1024;

  /// Targets per thread: 1, 2 or 4.
  int items;
  /// Offsets per block.
  int offsets;
  /// Shared memory for source keys.
  int window_bytes;

  int tile() const { return threads * items; }
};

inline MapPlan plan_map(const MapProblem& problem, int multiprocessors) {
  const int64_t targets = problem.targets.count();
  const int64_t chunks = ceil_div<int64_t>(problem.num_offsets, MapPlan::most_offsets);
  MapPlan plan{4, static_cast<int>(ceil_div(problem.num_offsets, chunks)), 24 * 1024};
  // A large tile spreads a block's set-up over more targets. It must still leave every
  // multiprocessor several blocks, be filled by a typical cloud, and have a window that fits.
  const int64_t density = ceil_div(problem.sources.count(), targets);
  const auto too_large = [&] {
    return targets * chunks < int64_t{4} * multiprocessors * plan.tile() ||
           targets < int64_t{2} * plan.tile() * problem.targets.batches.clouds ||
           density * plan.tile() > plan.window_bytes / 8;
  };
  while (plan.items > 1 && too_large()) plan.items /= 2;
  return plan;
}

void find_neighbors(const Operation& op, const MapProblem& problem, const MapPlan& plan);

}  // namespace plait::detail::cuda
