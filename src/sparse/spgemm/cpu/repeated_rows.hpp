// Finds the rows of a product whose columns follow from those of the row before, so that they need
// no symbolic work. The unknowns of one node of a mesh have rows with the same columns. On a
// regular grid, and in a band, each row has the columns of the last one moved by 1.
#pragma once

#include "primitives/cpu/parallel.hpp"
#include "sparse/spgemm/kernels.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {

class RepeatedRows {
 public:
  /// It studies b only if that costs little beside the product.
  RepeatedRows(const Operation& op, const SpgemmProblem& problem) : a_(problem.a) {
    const BlockRows b = problem.b;
    if (a_.entries < b.count) return;
    memory_ = op.scratch<bool>(b.count);
    bool* const moved = is_moved_ = memory_.data();
    const int64_t grain = 1 + spgemm_task_terms / (1 + b.entries / max<int64_t>(1, b.count));
    parallel_for(op.threads(), b.count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t k = begin; k < end; ++k) moved[k] = k > 0 && repeats(b, k, 1);
    });
  }

  /// Returns what a row of the product adds to each column of the row before: 0 or 1. It returns -1
  /// if the operands show neither. `row` is not the first.
  int shift_of(int64_t row) const {
    if (repeats(a_, row, 0)) return 0;
    if (is_moved_ == nullptr || !repeats(a_, row, 1)) return -1;
    for (int64_t entry = a_.pos[row], end = a_.pos[row + 1]; entry < end; ++entry) {
      if (!is_moved_[a_.crd[entry]]) return -1;
    }
    return 1;
  }

 private:
  /// Whether a row has just the columns of the one before, with `shift` added.
  PLAIT_INLINE static bool repeats(const BlockRows& matrix, int64_t row, int shift) {
    const int64_t begin = matrix.pos[row];
    const int64_t length = matrix.pos[row + 1] - begin;
    if (length != begin - matrix.pos[row - 1]) return false;
    for (int64_t entry = begin; entry < begin + length; ++entry) {
      if (matrix.crd[entry] != matrix.crd[entry - length] + shift) return false;
    }
    return true;
  }

  BlockRows a_;
  Scratch<bool> memory_;
  /// For each row of b, whether it is the one before, moved by 1.
  bool* is_moved_ = nullptr;
};

/// Gives a row of a result the columns of the row before, with `shift` added.
inline void repeat_columns(const BlockRows& result, int64_t row, int shift) {
  const IndexArray crd = result.crd;
  const int64_t begin = result.pos[row];
  const int64_t length = result.pos[row + 1] - begin;
  for (int64_t entry = begin; entry < begin + length; ++entry) {
    crd.set(entry, crd[entry - length] + shift);
  }
}

}  // namespace plait::detail::sparse_ops::cpu
