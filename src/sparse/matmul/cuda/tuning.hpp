// Measured on an H100, with the matrices of bench/workloads.
#pragma once

#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops::cuda {

inline constexpr int product_threads = 128;
/// The tile of CSR times a vector or a few columns.
inline constexpr int64_t min_tile_entries = 256;

inline bool is_spmv(const Product& product, const BlockRows& rows) {
  return product.columns == 1 && rows.is_plain();
}

/// The entries in a tile: a multiple of 32. It grows with the part of c that a row covers, so that
/// the parts of long rows never take more than two elements for each stored value.
inline int64_t tile_entries(const Product& product, const BlockRows& rows) {
  const int64_t terms = clamp<int64_t>(product.columns, min_tile_entries, int64_t{1} << 30);
  return 32 * ceil_div(terms, 32 * rows.width);
}

}  // namespace plait::detail::sparse_ops::cuda
