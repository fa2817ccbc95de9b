// Lists the hits of each source on a GPU.
#pragma once

#include "pooling/hits.hpp"

namespace plait::detail::pooling::cuda {

/// HitLists together with the memory that they point into.
struct Hits {
  Scratch<int64_t> memory;
  HitLists lists;
  /// The most pieces that there can be.
  int64_t max_pieces;
};

/// Lists the hits of each source, in the order of their targets.
Hits list_hits(const Operation& op, const Windows& windows);

/// The last step of list_hits: sorts each list, and lists the pieces.
void sort_hits(const Operation& op, const Hits& hits, int64_t sources);

/// Lists the hits, and calls run(AddHits, Hits) with the sum that suits the operands.
template <class Run>
void visit_hits(const Operation& op, const Operands& operands, const Windows& windows,
                const int32_t* argmax, const Run& run) {
  if (windows.map.limit == 0 || operands.channels == 0) return;
  const Hits hits = list_hits(op, windows);
  visit_operands(operands, argmax, [&]<class T, class L>(T, L) {
    if (operands.reduce == Reduce::max) {
      run(AddHits<T, L, true>{operands, windows, hits.lists, argmax}, hits);
    } else {
      run(AddHits<T, L, false>{operands, windows, hits.lists, argmax}, hits);
    }
  });
}

}  // namespace plait::detail::pooling::cuda
