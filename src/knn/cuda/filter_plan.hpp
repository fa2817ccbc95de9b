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

/// Tiles come in pairs, since a lane's verdicts on two of them fill a word.
inline int64_t tiles_of(int64_t references) {
  return 2 * ceil_div<int64_t>(references, int64_t{2} * score_tile);
}

/// One word of verdicts that holds a candidate.
struct alignas(8) Proposal {
  /// Four to a pair of tiles.
  uint32_t word;
  uint32_t bits;
};

/// The place of the reference that a bit stands for, counting bits from the highest.
PLAIT_INLINE int64_t place_of(uint32_t word, int bit) {
  return int64_t{word / 4} * 2 * score_tile + bit / 2 * 8 + word % 4 * 2 + bit % 2;
}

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
  /// A query with more proposals than this, or more candidates than that, is searched directly.
  int64_t capacity;
  int64_t most_candidates;
};

inline FilterPlan plan_filter(int64_t queries, int64_t references, int dims, int64_t k,
                              int multiprocessors, int64_t scratch_bytes = int64_t{1} << 29) {
  const int64_t tiles = tiles_of(references);
  k = lesser(k, references);
  // A sample of S leaves about k * references / S candidates, and a candidate's direct distance
  // costs as much as 400 scores.
  const double ideal = 20 * square_root(static_cast<double>(k) * static_cast<double>(references));
  const int64_t sampled = lesser(tiles, static_cast<int64_t>(ideal) / score_tile + 1);
  const int64_t expected = k * tiles / sampled;

  FilterPlan plan{};
  plan.capacity = lesser(2 * tiles, greater<int64_t>(4096, 8 * expected));
  plan.most_candidates = greater(8 * expected, references / 16) + 256;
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
  plan.all.tiles =
      2 * ceil_div(tiles / 2, lesser<int64_t>(16 * wave, ceil_div<int64_t>(tiles, 16)));
  plan.all.blocks = ceil_div(tiles, plan.all.tiles);
  return plan;
}

}  // namespace plait::detail::cuda
