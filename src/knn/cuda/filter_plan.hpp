// How the GPU's filter divides its work. It is plain arithmetic, so that it can be tested on the
// host.
#pragma once

#include <numeric>

#include "knn/problem.hpp"
#include "knn/tuning.hpp"

namespace plait::detail::neighbors::cuda {

/// Points are stored in tiles of 64, and multiplied 16 columns at a step.
inline constexpr int score_tile = 64;
inline constexpr int step_columns = 16;
inline constexpr int block_queries = 256;
/// A run of tiles in the first pass leaves each query this many minima.
inline constexpr int run_groups = 8;
/// Up to this many steps, Hopper's kernel can hold its queries in registers.
inline constexpr int max_resident_steps = 8;

/// The kernel for more steps takes this many tiles of references at once, and half as many of
/// queries.
inline constexpr int bundle_tiles = 4;

/// Returns the steps for these dimensions, rounded up to a count for which that kernel is compiled.
PLAIT_INLINE int steps_of(int dims) {
  const int steps = ceil_div(dims, step_columns);
  return steps > 1 && steps < max_resident_steps ? steps + steps % 2 : steps;
}

/// The order in which references are scored. Its stride is near the golden ratio of the count, so
/// that any run of places is a fair sample.
struct StridedOrder {
  int64_t count;
  int64_t stride;

  PLAIT_INLINE int64_t row_at(int64_t place) const { return place * stride % count; }
};

inline StridedOrder strided_order(int64_t count) {
  auto stride = static_cast<int64_t>(0.6180339887 * static_cast<double>(count));
  while (std::gcd(stride, count) != 1) ++stride;
  return {count, stride};
}

inline int64_t tiles_of(int64_t references) { return ceil_div<int64_t>(references, score_tile); }

/// Returns how far the bitmask filter rotates a tile's references. The turns look random, so that
/// references which are near in a grid of landmarks fall at different places of their tiles.
PLAIT_INLINE int bitmask_turn(int tile) {
  return static_cast<int>(static_cast<uint32_t>(tile * tile + tile) * 0x9E3779B9U >> 26);
}

/// Returns the reference at a place of the bitmask filter. A lane's 16 scores of a tile are shifted
/// into a mask, and four lanes' masks make a word. Turning that word puts its bits in row order.
PLAIT_INLINE int bitmask_row(int place) {
  const int tile = place / score_tile;
  const int column = place % score_tile;
  const int bit = column % 8 / 2 * 16 + 15 - (column / 8 * 2 + column % 2);
  return tile * score_tile + (bit + bitmask_turn(tile)) % score_tile;
}

/// A candidate from the second pass: its place in that order, and its score's accumulator.
struct alignas(8) Proposal {
  uint32_t place;
  float accumulator;
};

/// The tiles of one pass: blocks take `tiles` tiles each, up to tile `end`.
struct Sweep {
  int tiles;
  int end;
};

/// Divides runs of 2^shift tiles among blocks, so that the last wave of blocks ends soonest.
inline Sweep plan_sweep(int64_t runs, int shift, int64_t query_blocks, int64_t resident_blocks) {
  int64_t best = runs;
  int64_t best_time = INT64_MAX;
  for (int64_t parts = 1; parts <= min(runs, resident_blocks); ++parts) {
    const int64_t each = ceil_div(runs, parts);
    const int64_t time = ceil_div(parts * query_blocks, resident_blocks) *
                         ((each << shift) + filter_block_start_tiles);
    if (time < best_time) best = each;
    best_time = min(best_time, time);
  }
  return {static_cast<int>(best << shift), static_cast<int>(runs << shift)};
}

struct FilterPlan {
  /// How many queries go through at once.
  int64_t chunk;
  /// The first pass scores `runs` runs of 2^run_shift tiles.
  int runs;
  int run_shift;
  /// A query with more proposals than this is searched directly.
  int64_t capacity;
};

/// Returns the size of the fewest equal chunks of whole blocks that fit the scratch memory.
inline int64_t chunk_for(int64_t queries, int64_t query_bytes, int64_t scratch_bytes) {
  const int64_t blocks = ceil_div<int64_t>(queries, block_queries);
  const int64_t chunks =
      ceil_div(blocks, max<int64_t>(1, scratch_bytes / query_bytes / block_queries));
  return ceil_div(blocks, chunks) * block_queries;
}

inline int64_t least_capacity(int64_t references) {
  return clamp<int64_t>(references / 16, 512, 16384);
}

/// Plans the second pass alone, for a radius graph, with `room` for a query's proposals or more.
/// Few queries get more room each.
inline FilterPlan plan_radius_filter(int64_t queries, int64_t references, int dims, int64_t room) {
  FilterPlan plan{};
  room = max(max(room, least_capacity(references)), filter_scratch_bytes / 32 / queries);
  plan.capacity = min(references, room);
  plan.chunk = chunk_for(queries, 8 * plan.capacity + int64_t{10} * dims, filter_scratch_bytes);
  return plan;
}

inline FilterPlan plan_filter(int64_t queries, int64_t references, int dims, int64_t k,
                              int multiprocessors, int64_t scratch_bytes = filter_scratch_bytes) {
  const int64_t tiles = tiles_of(references);
  k = min(k, references);
  const double narrowness = min(1.0, static_cast<double>(filter_sample_dims) / dims);
  const double ideal = filter_sample_factor * square_root(narrowness * static_cast<double>(k) *
                                                          static_cast<double>(references));
  const int64_t sampled = min(tiles, static_cast<int64_t>(ideal) / score_tile + 1);
  const int64_t expected = k * tiles / sampled;

  FilterPlan plan{};
  plan.capacity = min(references, max(8 * expected, least_capacity(references)));
  const int64_t query_bytes = 8 * plan.capacity + 24 * k + int64_t{2} * dims + 1024;
  plan.chunk = chunk_for(queries, query_bytes, scratch_bytes);
  const int64_t chunk_blocks = plan.chunk / block_queries;

  const int64_t runs = clamp<int64_t>(ceil_div<int64_t>(3 * k, run_groups),
                                      max<int64_t>(8, multiprocessors / chunk_blocks), 1 << 14);
  plan.run_shift = bit_length(max<int64_t>(1, sampled / runs)) - 1;
  plan.runs = static_cast<int>(sampled >> plan.run_shift);
  return plan;
}

}  // namespace plait::detail::neighbors::cuda
