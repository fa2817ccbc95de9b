// Prepares the operands of the tiled kernels: rows aligned for cp.async, and packed weights.
#pragma once

#include "conv/cuda/kernels.hpp"
#include "conv/cuda/shared_tiles.cuh"

namespace plait::detail::conv::cuda {

/// Rows whose groups are aligned to 16 bytes: the caller's own if they qualify, and otherwise a
/// copy padded with zeros. With three `parts`, the rows are floats to be split into bf16x3, and
/// `group_bytes` counts one part.
class AlignedCopy {
 public:
  AlignedCopy(const Operation& op, const void* data, int64_t rows, int groups, int group_bytes,
              int parts);
  const AlignedRows& rows() const { return rows_; }

 private:
  Scratch<uint16_t> copy_;
  AlignedRows rows_;
};

/// The weights' columns are permuted within runs of this many. A thread's sums hold two adjacent
/// columns of every eight, and the permutation makes its eight of a run adjacent in the output.
inline constexpr int column_run = 32;

/// The permutation serves only where those eight can be stored at once.
PLAIT_INLINE bool permutes_columns(const Channels& channels) { return channels.out % 8 == 0; }

}  // namespace plait::detail::conv::cuda
