// The starting centres of k-means, by greedy k-means++ (Arthur and Vassilvitskii). Each new centre
// is the best of a few *trials*: rows that are drawn in proportion to their squared distance from
// the centres so far.
//
// Those weights are summed in a tree with 32 children to a node, and a draw descends it. Every
// device adds in the same order, and so picks the same rows.
#pragma once

#include "core/operation.hpp"
#include "knn/spatial/tree.hpp"

namespace plait::detail::som {

/// Returns k finite rows of the points, which it picks from a random sample.
Array kmeans_start(const Operation& op, const View& points, int k, uint64_t seed);

/// Writes the numbers of the k rows that it picks from a sample, which is in random order.
PLAIT_PER_DEVICE(void pick_centers(const Operation& op, const Clouds& sample, int k, uint64_t seed,
                                   int64_t* picks))

/// The trials for one centre. The rows of the sample are padded to whole blocks of 32.
template <class T>
struct Trials {
  Rows<T> sample;
  /// The sample as [blocks, dims, 32].
  const T* blocks;
  int64_t block_count;
  int count;
  /// The row of each trial.
  const int64_t* rows;
  /// The weights of the trials for the centre before, and the best of those, or null for the first.
  const T* earlier_weights;
  const int* earlier_best;
  /// [count, padded rows]: each row's weight if a trial were picked. Padding has 0.
  T* weights;
  /// [count, blocks]: the sum of each block's weights, by halves.
  double* sums;

  PLAIT_INLINE int64_t padded_rows() const { return block_count * neighbors::fan_out; }

  /// Returns the weights before these trials, or null if all are the largest.
  PLAIT_INLINE const T* least() const {
    return earlier_best != nullptr ? earlier_weights + *earlier_best * padded_rows() : nullptr;
  }
};

/// Writes the trials' weights and sums.
PLAIT_PER_DEVICE(template <class T> void weigh_trials(const Operation& op, const Trials<T>& trials))

}  // namespace plait::detail::som
