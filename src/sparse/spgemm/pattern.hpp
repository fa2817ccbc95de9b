// The pattern of a product of sparse matrices: its size, its index type and its arrays.
#pragma once

#include "sparse/matmul/arguments.hpp"
#include "sparse/spgemm/kernels.hpp"

namespace plait::detail::sparse_ops {

/// Returns the compressed rows that have these packed arrays.
inline BlockRows rows_of(const View& pos, const View& crd) {
  return {index_array(pos), index_array(crd), pos.size() - 1, crd.size()};
}

/// The `pos` and `crd` of a result in CSR.
struct ProductPattern {
  Array pos;
  Array crd;

  BlockRows rows() const { return rows_of(pos, crd); }
};

/// What decides the types and the size of a result, apart from its number of entries.
struct ProductStorage {
  DType dtype;
  DType index_type;
  /// The most entries that int32 indices may count. Tests lower it.
  int64_t max_narrow_entries = INT32_MAX;

  DType index_type_for(int64_t entries) const {
    return entries > max_narrow_entries ? DType::int64 : index_type;
  }
  /// Refuses a result whose arrays together do not fit in memory. `bound` is "" or "at least ".
  void expect_room(const Operation& op, int64_t entries, const char* bound) const;
  /// Returns the uninitialised arrays of a pattern.
  ProductPattern allocate(const Operation& op, int64_t rows, int64_t entries) const;
};

/// Returns the product's pattern with `pos` filled in, and `crd` still to be listed. It waits.
PLAIT_PER_DEVICE(ProductPattern size_pattern(const Operation& op, const SpgemmProblem& problem,
                                             const ProductStorage& storage))

/// Returns the entries of the mask that the product has too. It waits.
PLAIT_PER_DEVICE(ProductPattern masked_pattern(const Operation& op, const SpgemmProblem& problem,
                                               const BlockRows& mask,
                                               const ProductStorage& storage))

}  // namespace plait::detail::sparse_ops
