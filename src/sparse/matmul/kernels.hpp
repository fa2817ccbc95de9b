// The SpMV and SpMM kernels of each device, and their plans. No kernel waits, and each adds its
// terms in a fixed order.
#pragma once

#include "core/operation.hpp"
#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops {

/// Where the rows lie among the entries, so that a GPU thread can start at any entry without a
/// search. Entries are grouped into words of 32. Only CSR SpMV needs more than `first_rows`.
struct RowMap {
  static constexpr int word_entries = 32;

  /// For each word, a bit for each entry that is the last of its row.
  uint32_t* ends;
  /// For each word, the row of its first entry. It is complemented if the word skips empty rows,
  /// and then the rows that end in the word are listed in `listed`, from that row's place on.
  IndexArray first_rows;
  IndexArray listed;
  /// A bit for each empty row.
  uint32_t* empty;

  PLAIT_INLINE static int64_t words_for(int64_t count) {
    return ceil_div<int64_t>(count, word_entries);
  }

  /// The row of the first entry in the word that holds `entry`.
  PLAIT_INLINE int64_t row_at(int64_t entry) const {
    const int64_t first = first_rows[entry / word_entries];
    return first < 0 ? ~first : first;
  }

  /// The row of a word's `nth` end, given the word's element of `first_rows`.
  PLAIT_INLINE int64_t row_of_end(int64_t first, int nth) const {
    return first < 0 ? listed[~first + nth] : first + nth;
  }
};

/// A GPU's plan for SpMV with scattered columns. The entries are cut into sections, and each
/// section is listed in the order of its columns.
struct Sections {
  static constexpr int max_value_bytes = 8;
  /// The length of a run: entries that are neighbours in that order, and share a base column.
  static constexpr int run = 128;

  /// The entries in each section, a multiple of the tile's. It is 0 if there are no sections.
  int entries = 0;
  /// One word for each entry: its column less its run's base in the high 16 bits, and its place in
  /// the section in the low 16. A run is stored as [32, 4], with its entries down the columns.
  const uint32_t* words = nullptr;
  /// Each run's base column, or -1 for a run whose columns are too far apart.
  const int32_t* bases = nullptr;
};

/// What a device works out once for the rows of a product.
struct RowPlan {
  /// The memory of the tables below. It is not scratch, since a Matmul keeps it between runs.
  Array memory;
  RowMap map{};
  /// The entries in a tile, or on the CPU the steps in a task. A row that crosses tiles leaves its
  /// last partial sum in that tile's `heads`, and each other one in its tile's `tails`.
  int64_t tile = 0;
  void* heads = nullptr;
  void* tails = nullptr;
  Array section_memory;
  Sections sections;
};

/// Plans a product by rows. It reads only the product's type and sizes, and `pos`.
PLAIT_PER_DEVICE(RowPlan plan_rows(const Operation& op, const Product& product,
                                   const BlockRows& rows))

/// Multiplies a matrix in CSR or BSR.
PLAIT_PER_DEVICE(void multiply_rows(const Operation& op, const Product& product,
                                    const BlockRows& rows, const RowPlan& plan))

/// Multiplies a matrix in DIA.
PLAIT_PER_DEVICE(void multiply_diagonals(const Operation& op, const Product& product,
                                         const Diagonals& diagonals))

namespace cpu {
/// As multiply_diagonals. With data, `origins` says where each stripe's slot 0 would be.
void multiply_stripes(const Operation& op, const Product& product, const Diagonals& diagonals,
                      Integers origins);
}  // namespace cpu

namespace cuda {
/// Returns whether a product that runs once is one for the next function.
bool needs_no_plan(const Product& product, const BlockRows& rows);
/// Computes CSR times a vector, with the bits that multiply_rows gives.
void spmv_without_plan(const Operation& op, const Product& product, const BlockRows& rows);

/// Adds sections to a plan that will run many times, if they pay. It may wait for the GPU, and so
/// does nothing while a CUDA graph is being captured.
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
