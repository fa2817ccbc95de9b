// The filter's two passes over the tensor cores.
//
// Operands are float16, stored as the fragments that mma.sync takes: [tiles, steps, 4, 32 lanes] of
// 16 bytes. Queries are negated, so an accumulator ends as |y|^2 / 2 - x.y.
#pragma once

#include "core/operation.hpp"
#include "knn/cuda/filter_plan.hpp"

namespace plait::detail::cuda {

struct ScoreOperands {
  const void* queries;
  const void* references;
  /// Half of each reference's squared norm. Infinity is never a candidate, and -infinity always.
  const float* half_norms;
  /// A multiple of block_queries.
  int64_t query_count;
  int64_t tiles;
  int steps;
};

/// Writes [queries, sweep.blocks, block_groups]: the least accumulators of disjoint groups.
void find_minima(const Operation& op, const ScoreOperands& operands, Sweep sweep, float* minima);

struct Proposals {
  /// A candidate's accumulator is below its query's threshold.
  float* thresholds;
  /// These go on counting past the capacity.
  uint32_t* counts;
  /// [queries, capacity], in no particular order.
  Proposal* entries;
  int64_t capacity;
};

void propose(const Operation& op, const ScoreOperands& operands, Sweep sweep,
             const Proposals& proposals);

}  // namespace plait::detail::cuda
