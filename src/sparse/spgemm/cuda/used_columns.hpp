// Numbering the columns that a very wide b uses, so that SpGEMM on a GPU can work on their numbers.
// Its bitmaps would otherwise be nearly empty, and its 32-bit keys would span few entries.
#pragma once

#include "primitives/sort/columns.hpp"
#include "sparse/spgemm/kernels.hpp"

namespace plait::detail::sparse_ops::cuda {

class UsedColumns {
 public:
  /// Returns whether b is wide enough for this to pay.
  static bool are_few(const SpgemmProblem& problem);

  /// Numbers the columns of b in their order. It waits.
  UsedColumns(const Operation& op, const SpgemmProblem& problem);

  /// Returns the same product, with each column's number in its place.
  SpgemmProblem numbered(SpgemmProblem problem) const;
  /// Does so for a part of the product's pattern. `memory` receives the numbers.
  BlockRows numbered(const Operation& op, BlockRows result, Array& memory) const;
  /// Turns the numbers in a result's `crd` into columns.
  void restore(const Operation& op, const BlockRows& result) const;

 private:
  /// The number for each entry of b, and the column for each number.
  HeldColumn numbers_;
  HeldColumn columns_;
  int64_t count_;
};

}  // namespace plait::detail::sparse_ops::cuda
