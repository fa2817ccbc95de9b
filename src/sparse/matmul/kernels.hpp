// The product kernels of each device. None waits, and each adds its terms in a fixed order.
#pragma once

#include "core/operation.hpp"
#include "sparse/matmul/row_map.hpp"

namespace plait::detail {

/// What a device works out once for the rows of a product.
struct RowPlan {
  /// Not scratch, since a Matmul keeps it past the operation.
  Array memory;
  RowMap map{};
  /// A row that is cut into tiles leaves its last part in that tile's `heads`, and each other part
  /// in its tile's `tails`.
  int64_t tile = 0;
  void* heads = nullptr;
  void* tails = nullptr;
};

/// It reads the product's type and sizes, and `pos`.
PLAIT_PER_DEVICE(RowPlan plan_rows(const Operation& op, const Product& product,
                                   const BlockRows& rows))

PLAIT_PER_DEVICE(void multiply_rows(const Operation& op, const Product& product,
                                    const BlockRows& rows, const RowPlan& plan))

PLAIT_PER_DEVICE(void multiply_diagonals(const Operation& op, const Product& product,
                                         const Diagonals& diagonals))

namespace cpu {
/// For CSC, whose compressed rows are the columns of `a`.
void multiply_columns(const Operation& op, const Product& product, const BlockRows& columns);
}  // namespace cpu

}  // namespace plait::detail
