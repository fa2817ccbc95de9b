// Where the rows lie among the entries, so that a GPU thread can start at any entry without a
// search.
#pragma once

#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops {

/// Entries come in words of 32. Only CSR times a vector needs more than `first_rows`.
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

}  // namespace plait::detail::sparse_ops
