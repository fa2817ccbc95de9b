// The filter's two GEMM passes on the tensor cores.
//
// Operands are float16, in [tiles, steps, 4 fragments] of 16 rows by 16 columns. A fragment of
// references is four 8 x 8 matrices. A fragment of queries is 16 bytes for each lane, as the
// instructions take them in registers, unless the kernel streams them too. Queries are negated, so
// for a query x and a reference y an accumulator ends as |y|^2 / 2 - x.y.
#pragma once

#include "core/operation.hpp"
#include "knn/cuda/filter_plan.hpp"

namespace plait::detail::neighbors::cuda {

struct ScoreOperands {
  const void* queries;
  const void* references;
  /// Half of each reference's squared norm. Infinity is never a candidate, and -infinity always.
  const float* half_norms;
  /// The number of queries. Their operands are padded to a multiple of block_queries.
  int64_t query_count;
  int64_t tiles;
  int steps;
};

/// Whether the kernel for this many steps streams the queries too. Their fragments are then like
/// the references', and the tiles that it takes at once form a bundle: the operands are [bundles,
/// steps, tiles of a bundle, 4 fragments]. The references and their norms fill whole bundles.
bool streams_queries(const Operation& op, int steps);

struct GroupMinima {
  /// [queries, runs, run_groups]: the least accumulators of disjoint groups of references.
  float* values;
  int runs;
  int run_shift;
};

/// Runs the first pass, over a sample of the references.
void find_minima(const Operation& op, const ScoreOperands& operands, const GroupMinima& minima);

struct Proposals {
  /// A candidate's accumulator is below its query's threshold.
  float* thresholds;
  /// How many candidates each query has. The counts go on past the capacity.
  uint32_t* counts;
  /// [queries, capacity], in no particular order.
  Proposal* entries;
  int64_t capacity;
};

/// Runs the second pass, which lists each query's candidates among all the references.
void propose(const Operation& op, const ScoreOperands& operands, const Proposals& proposals);

}  // namespace plait::detail::neighbors::cuda
