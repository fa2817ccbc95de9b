// The terms of one row of a product in sorted order, by a merge of the rows of b in a heap.
#pragma once

#include <algorithm>
#include <tuple>

#include "sparse/spgemm/kernels.hpp"

namespace plait::detail::sparse_ops::cpu {

/// Gives a row's terms by ascending column, and within a column by ascending k.
class RowMerge {
 public:
  /// An entry of `a` times an entry of b, whose row ends at `b_end`.
  struct Term {
    int64_t column;
    int64_t a_entry;
    int64_t b_entry;
    int64_t b_end;
  };

  /// `heap` has room for a term for each entry in the row of `a`.
  [[gnu::noinline]] RowMerge(const SpgemmProblem& problem, int64_t row, Term* heap)
      : b_crd_(problem.b.crd), heap_(heap), end_(heap) {
    for (int64_t entry = problem.a.pos[row]; entry < problem.a.pos[row + 1]; ++entry) {
      const int64_t k = problem.a.crd[entry];
      const int64_t begin = problem.b.pos[k];
      const int64_t end = problem.b.pos[k + 1];
      if (begin < end) *end_++ = {b_crd_[begin], entry, begin, end};
    }
    std::make_heap(heap_, end_, Later{});
  }

  bool empty() const { return heap_ == end_; }
  /// The column of the next term.
  int64_t column() const { return heap_->column; }

  Term take() {
    const Term term = *heap_;
    advance(0);
    return term;
  }

  /// Drops the terms of the columns below `limit`.
  void skip_to(int64_t limit) {
    while (!empty() && column() < limit) advance(limit);
  }

 private:
  struct Later {
    bool operator()(const Term& x, const Term& y) const {
      return std::tie(x.column, x.a_entry) > std::tie(y.column, y.a_entry);
    }
  };

  /// Moves on from the next term, to the first in its row of b whose column is at least `limit`.
  [[gnu::noinline]] void advance(int64_t limit) {
    std::pop_heap(heap_, end_, Later{});
    Term& next = end_[-1];
    ++next.b_entry;
    if (next.b_entry < next.b_end && b_crd_[next.b_entry] < limit)
      next.b_entry = b_crd_.first_above(next.b_entry, next.b_end, limit - 1);
    if (next.b_entry == next.b_end) {
      --end_;
    } else {
      next.column = b_crd_[next.b_entry];
      std::push_heap(heap_, end_, Later{});
    }
  }

  IndexArray b_crd_;
  Term* heap_;
  Term* end_;
};

}  // namespace plait::detail::sparse_ops::cpu
