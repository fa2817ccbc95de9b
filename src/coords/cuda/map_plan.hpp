// How the GPU divides a kernel map among blocks. It needs no CUDA headers.
#pragma once

#include "coords/map_problem.hpp"
#include "coords/tuning.hpp"

namespace plait::detail::coords::cuda {

/// The tiling of one kernel map. Tests can force any plan.
struct MapPlan {
  static constexpr int threads = tuning::gpu_threads;
  static constexpr int max_offsets = tuning::gpu_max_offsets;
  static constexpr int resident_blocks = tuning::gpu_resident_blocks;

  /// Targets per thread: 1, 2, 4 or, where has_fixed_rows is true, 6.
  int items;
  /// Offsets per block.
  int offsets;
  /// Shared memory for source keys, up to 32 kB.
  int window_bytes;

  int tile() const { return threads * items; }
};

/// Whether the rows are 3-D int32. Their kernel has the number of dimensions compiled in, which
/// leaves it registers to spare.
inline bool has_fixed_rows(const MapProblem& problem) {
  return problem.targets.dtype == DType::int32 && problem.targets.dims == 3;
}

/// Returns the number of blocks among which a tile's offsets are divided, when the GPU has room to
/// run `spare` blocks for each tile.
inline int64_t count_chunks(int64_t offsets, int64_t spare) {
  const int64_t needed = ceil_div<int64_t>(offsets, MapPlan::max_offsets);
  const int64_t wanted = max(needed, min(spare, offsets / tuning::gpu_min_offsets));
  // A divisor cuts a dense kernel between its groups, so that no window is staged twice.
  for (int64_t chunks = wanted; chunks >= needed && 2 * chunks > wanted; --chunks) {
    if (offsets % chunks == 0) return chunks;
  }
  return wanted;
}

/// Chooses the largest tile that suits the problem and the GPU.
inline MapPlan plan_map(const MapProblem& problem, int multiprocessors) {
  const int64_t targets = problem.targets.count();
  const int64_t density = ceil_div(problem.sources.count(), targets);
  const int64_t resident = int64_t{MapPlan::resident_blocks} * multiprocessors;
  // A large tile spreads a block's set-up over more targets. It must still give every
  // multiprocessor a block, be filled by a typical cloud, and have a window that fits. The largest
  // pays only where blocks would otherwise wait their turn.
  const bool is_crowded = count_tiles(problem.targets.batches, 4 * MapPlan::threads) > resident;
  for (MapPlan plan{is_crowded && has_fixed_rows(problem) ? 6 : 4, 0, 0};;
       plan.items -= plan.items > 2 ? 2 : 1) {
    plan.window_bytes = plan.items == 6 && problem.num_offsets > tuning::gpu_many_offsets
                            ? tuning::gpu_large_window_bytes
                            : tuning::gpu_window_bytes;
    const int64_t tiles = count_tiles(problem.targets.batches, plan.tile());
    const int64_t chunks = count_chunks(problem.num_offsets, resident / tiles);
    plan.offsets = static_cast<int>(ceil_div(problem.num_offsets, chunks));
    const bool suits = tiles * chunks >= multiprocessors &&
                       targets >= plan.tile() * problem.targets.batches.clouds &&
                       density * plan.tile() <= plan.window_bytes / 8;
    if (suits || plan.items == 1) return plan;
  }
}

/// Builds the map with a given plan.
void build_kernel_map(const Operation& op, const MapProblem& problem, const MapPlan& plan);

}  // namespace plait::detail::coords::cuda
