// How the GPU sort divides its rows. It needs no CUDA headers.
#pragma once

#include "primitives/sort/rows.hpp"
#include "primitives/sort/tuning.hpp"

namespace plait::detail::cuda {

/// The tiling of one sort. Tests can force any plan.
struct SortPlan {
  static constexpr int threads = sort_tuning::gpu_row_threads;
  static constexpr int max_items = sort_tuning::gpu_row_items;
  static constexpr int digit_bits = 10;
  static constexpr int max_buckets = sort_tuning::gpu_buckets;
  static constexpr int max_room = sort_tuning::gpu_max_shared_items;
  /// Shared memory besides the items.
  static constexpr int fixed_bytes = 46 * 1024;

  /// The number of blocks, which is at most one per multiprocessor.
  int blocks;
  /// Rows per block.
  int64_t chunk;
  /// Rows per thread in a tile.
  int items;
  /// Blocks that add their digit counts into one table.
  int group;
  /// The number of buckets, or 0 to skip the bucket sort.
  int buckets;
  /// The items that shared memory holds: at least a tile.
  int room;

  PLAIT_INLINE int tile() const { return threads * items; }
  PLAIT_INLINE int groups() const { return ceil_div(blocks, group); }
  int shared_bytes() const { return fixed_bytes + 8 * room; }
};

/// Chooses the plan for one row or more, on a GPU with these limits.
inline SortPlan plan_sort(int64_t rows, int multiprocessors, int shared_bytes) {
  SortPlan plan{};
  plan.chunk = max(sort_tuning::gpu_min_block_rows,
                   32 * ceil_div<int64_t>(rows, int64_t{32} * multiprocessors));
  plan.blocks = static_cast<int>(ceil_div(rows, plan.chunk));
  const int64_t fitting = (shared_bytes - SortPlan::fixed_bytes) / (8 * SortPlan::threads);
  const int64_t per_thread = ceil_div<int64_t>(plan.chunk, SortPlan::threads);
  const int64_t tiles = ceil_div(per_thread, min<int64_t>(fitting, SortPlan::max_items));
  plan.items = static_cast<int>(ceil_div(per_thread, tiles));
  plan.group = 1;
  while (plan.group * plan.group < plan.blocks) ++plan.group;
  plan.room = static_cast<int>(min<int64_t>(fitting * SortPlan::threads, SortPlan::max_room));
  const bool may_fit = rows <= int64_t{SortPlan::max_buckets} * plan.room / 2;
  plan.buckets = may_fit ? SortPlan::max_buckets : 0;
  return plan;
}

/// Sorts with a given plan.
void sort_rows(const Operation& op, const SortProblem& problem, const SortPlan& plan);

}  // namespace plait::detail::cuda
