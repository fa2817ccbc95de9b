// The bitmask filter, for many queries and few references. One kernel marks each query's candidates
// in a mask of bits, by their float16 scores. Another ranks them by their exact distances.
#pragma once

#include "knn/algorithms.hpp"
#include "knn/cuda/filter_plan.hpp"

namespace plait::detail::neighbors::cuda {

/// The candidates of the queries [first, first + count).
struct Bitmasks {
  int64_t first;
  int64_t count;
  int tiles;
  /// Whether only the nearest is sought. The candidates are then those at certain places of certain
  /// tiles, so a query has a word of places and a word of tiles. A wild query has every tile.
  /// Otherwise a query has a word of places for each tile.
  bool factored;
  /// [groups of 32 queries, words, 32], padded to 128 queries. The bits of places are ordered as
  /// bitmask_row describes.
  uint64_t* words;

  PLAIT_INLINE int words_each() const { return factored ? 2 : tiles; }
  PLAIT_INLINE uint64_t* of_group(int64_t group) const { return words + group * words_each() * 32; }
};

/// The references as the ranking reads them: working rows, padded with zeros to an odd number of
/// 16-byte packs, so that neighbouring rows begin in different banks of shared memory.
struct PaddedRows {
  const void* data;
  int packs;
  /// The filter's norms, which tell the wild references.
  const float* half_norms;
  /// The frame's scale.
  const float* scale;
};

void rank_bitmasks(const Operation& op, const SearchProblem& problem, const PaddedRows& references,
                   const Bitmasks& masks);

}  // namespace plait::detail::neighbors::cuda
