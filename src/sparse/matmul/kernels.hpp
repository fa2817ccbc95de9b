// The product kernels of each device. None waits, and each adds its terms in a fixed order.
#pragma once

#include "core/operation.hpp"
#include "sparse/matmul/row_map.hpp"

namespace plait::detail::sparse_ops {

/// For CSR times a vector on a GPU: stretches of entries, each listed in the order of its columns.
struct Sections {
  static constexpr int max_value_bytes = 8;
  /// The length of a run: entries that are neighbours in that order, and share a base column.
  static constexpr int run = 128;

  /// The entries in each section, a multiple of the tile's. It is 0 if there are no sections.
  int entries = 0;
  /// An entry's column less its run's base, above 16 bits of its place in the section. A run is
  /// stored as [32, 4], with its entries down the columns.
  const uint32_t* words = nullptr;
  /// Each run's base column, or -1 for a run whose columns are too far apart.
  const int32_t* bases = nullptr;
};

/// What a device works out once for the rows of a product.
struct RowPlan {
  /// The memory of the tables below. It is not scratch, since a Matmul keeps it between runs.
  Array memory;
  RowMap map{};
  /// A row that is cut into tiles leaves its last part in that tile's `heads`, and each other part
  /// in its tile's `tails`.
  int64_t tile = 0;
  void* heads = nullptr;
  void* tails = nullptr;
  Array section_memory;
  Sections sections;
};

/// Plans a product by rows. It reads only the product's type and sizes, and `pos`.
PLAIT_PER_DEVICE(RowPlan plan_rows(const Operation& op, const Product& product,
                                   const BlockRows& rows))

PLAIT_PER_DEVICE(void multiply_rows(const Operation& op, const Product& product,
                                    const BlockRows& rows, const RowPlan& plan))

PLAIT_PER_DEVICE(void multiply_diagonals(const Operation& op, const Product& product,
                                         const Diagonals& diagonals))

namespace cuda {
/// Adds sections to a plan that will run many times, if they pay. It may wait, but not in a
/// capture.
void plan_sections(const Operation& op, const Product& product, const BlockRows& rows,
                   RowPlan& plan);
/// Adds sections of `entries` entries to a plan, whether they pay or not.
void cut_sections(const Operation& op, const Product& product, const BlockRows& rows, int entries,
                  RowPlan& plan);
}  // namespace cuda

namespace cpu {
/// Multiplies a matrix in CSC, which is given as the compressed rows of its transpose.
void multiply_columns(const Operation& op, const Product& product, const BlockRows& columns);
}  // namespace cpu

}  // namespace plait::detail::sparse_ops
