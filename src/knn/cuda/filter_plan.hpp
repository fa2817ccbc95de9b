// How the GPU's filter divides its work. Plain arithmetic, so that it is tested on the host.
#pragma once

#include <numeric>

#include "knn/problem.hpp"

namespace plait::detail::cuda {

/// A warp scores this many queries against as many references, 16 columns at a step.
inline constexpr int score_tile = 64;
inline constexpr int step_columns = 16;
inline constexpr int score_warps = 4;
inline constexpr int block_queries = score_warps * score_tile;
/// A block of the first pass leaves each query this many minima.
inline constexpr int block_groups = 8;

/// References are scored in a scattered order, so that any run of them is a fair sample.
struct Scatter {
  int64_t count;
  int64_t stride;

  PLAIT_INLINE int64_t row_at(int64_t place) const { return place * stride % count; }
};

inline Scatter scatter_of(int64_t count) {
  auto stride = static_cast<int64_t>(0.6180339887 * static_cast<double>(count));
  while (std::gcd(stride, count) != 1) ++stride;
  return {count, stride};
}

inline int64_t tiles_of(int64_t references) { return ceil_div<int64_t>(references, score_tile); }

struct alignas(8) Proposal {
  uint32_t place;
  float accumulator;
};

/// `blocks` runs of `tiles` tiles each. The last may be cut short.
struct Sweep {
  int64_t blocks;
  int64_t tiles;
};

struct FilterPlan {
  /// How many queries go through at once.
  int64_t chunk;
  /// The first pass, which bounds each query's k-th score, and the second, which proposes.
  Sweep sample;
  Sweep all;
  /// A query with more proposals than this is searched directly.
  int64_t capacity;
};

inline FilterPlan plan_filter(int64_t queries, int64_t references, int dims, int64_t k,
                              int multiprocessors, int64_t scratch_bytes = int64_t{1} << 29) {
  const int64_t tiles = tiles_of(references);
  k = lesser(k, references);
  // A sample of S leaves about k * references / S proposals, and each costs as much as 200 scores.
  const double ideal = 14 * square_root(static_cast<double>(k) * static_cast<double>(references));
  const int64_t sampled = lesser(tiles, static_cast<int64_t>(ideal) / score_tile + 1);
  const int64_t expected = k * tiles / sampled;

  FilterPlan plan{};
  plan.capacity =
      lesser(references, greater(8 * expected, clamped<int64_t>(references / 16, 512, 16384)));
  const int64_t query_bytes = 8 * plan.capacity + 32 * k + int64_t{2} * dims + 1024;
  const int64_t query_blocks = ceil_div<int64_t>(queries, block_queries);
  const int64_t chunks =
      ceil_div(query_blocks, greater<int64_t>(1, scratch_bytes / query_bytes / block_queries));
  const int64_t chunk_blocks = ceil_div(query_blocks, chunks);
  plan.chunk = chunk_blocks * block_queries;

  const int64_t wave = ceil_div<int64_t>(int64_t{2} * multiprocessors, chunk_blocks);
  const int64_t groups =
      clamped<int64_t>(4 * k, lesser<int64_t>(4 * wave, 256) * block_groups, 1 << 17);
  plan.sample.tiles = greater<int64_t>(1, sampled * block_groups / groups);
  plan.sample.blocks = ceil_div(sampled, plan.sample.tiles);
  plan.all.tiles = ceil_div(tiles, lesser<int64_t>(16 * wave, ceil_div<int64_t>(tiles, 16)));
  plan.all.blocks = ceil_div(tiles, plan.all.tiles);
  return plan;
}

}  // namespace plait::detail::cuda
