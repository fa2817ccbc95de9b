// The kernels of SpGEMM. The symbolic ones find the result's pattern, and the numeric ones sum its
// terms in ascending k. No kernel waits.
#pragma once

#include "core/operation.hpp"
#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops {

namespace cuda {
struct HubRows;
}

/// The patterns of the two matrices, as sorted CSR without repeats. b has `columns` columns.
struct SpgemmProblem {
  BlockRows a;
  BlockRows b;
  int64_t columns;
  /// The rows that a whole GPU shares, if there are any. Kernels cannot follow this pointer.
  const cuda::HubRows* hubs = nullptr;
};

/// Writes the number of entries in each row of the product.
PLAIT_PER_DEVICE(void count_columns(const Operation& op, const SpgemmProblem& problem,
                                    int64_t* counts))

/// Fills `result.crd` with each row's columns, ascending. `result.pos` holds their offsets.
PLAIT_PER_DEVICE(void list_columns(const Operation& op, const SpgemmProblem& problem,
                                   const BlockRows& result))

/// Writes, for each entry of the mask, whether the product has it too.
PLAIT_PER_DEVICE(void mark_reached(const Operation& op, const SpgemmProblem& problem,
                                   const BlockRows& mask, uint8_t* reached))

/// Computes `product.c`, the values of `result`, from `product.values` and `product.b`, those of a
/// and b. `result` is the product's pattern or, if `masked`, a part of it.
PLAIT_PER_DEVICE(void sum_terms(const Operation& op, const SpgemmProblem& problem,
                                const BlockRows& result, bool masked, const Product& product))

namespace cpu {
/// Does list_columns and sum_terms in one pass.
void list_and_sum(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
                  const Product& product);
}  // namespace cpu

}  // namespace plait::detail::sparse_ops
