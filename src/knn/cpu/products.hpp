// The layout and SIMD entry points of the CPU's filter for inner products.
#pragma once

#include "knn/cpu/scan.hpp"

namespace plait::detail::neighbors::cpu {

/// The references in the panels of RoundedPanels, each scaled to one length before it was rounded.
template <class T>
struct WeightedPanels {
  /// The centre, and then the scale.
  const T* frame;
  int32_t* pairs;
  /// What undoes each reference's own scale. A wild one has infinity, and one that is not finite
  /// has NaN. Both are rounded to zeros.
  float* weights;
};

/// The queries in a register tile.
inline constexpr int product_tile_queries = 6;

/// A reference that is not yet rejected, with its score less its error.
struct Contender {
  float score;
  int32_t row;
};

PLAIT_INLINE int64_t contender_capacity(const SearchProblem& problem) {
  return 2 * list_capacity(problem) + 128;
}

/// A worker's scratch memory. For each query of a task it holds a rounded row, a list of floats and
/// `contender_capacity` contenders.
struct ProductScratch {
  int32_t* rows;
  float* lists;
  Contender* contenders;
};

/// Rounds one panel of references. `row` is scratch for one rounded row.
template <class Isa, class T>
void round_panel(Isa, const RowReader<T>& references, int64_t panel,
                 const WeightedPanels<T>& rounded, int32_t* row);

/// Runs the filter for a task, as scan_rounded does.
template <class Isa, class T>
void scan_weighted(Isa, const SearchProblem& problem, const RowReader<T>& references,
                   const WeightedPanels<T>& rounded, const ScanTask& task,
                   const ProductScratch& scratch, bool* unresolved);

}  // namespace plait::detail::neighbors::cpu
