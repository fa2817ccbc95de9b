// Numbering the columns that a very wide b uses, so that the symbolic phase of SpGEMM on a GPU can
// work on their numbers. Its bitmaps would otherwise be nearly empty.
#pragma once

#include "primitives/sort/columns.hpp"
#include "sparse/spgemm/kernels.hpp"

namespace plait::detail::sparse_ops::cuda {

class UsedColumns {
 public:
  /// Returns whether b is wide enough for this to pay.
  static bool are_few(const SpgemmProblem& problem);

  /// Numbers the columns of b in their order. It waits.
  UsedColumns(const Operation& op, const SpgemmProblem& given);

  /// Turns the numbers in a result's `crd` into columns.
  void restore(const Operation& op, const BlockRows& result) const;

  /// The same product, with each column's number in its place.
  SpgemmProblem problem;

 private:
  HeldColumn numbers_;
  HeldColumn columns_;
};

}  // namespace plait::detail::sparse_ops::cuda
