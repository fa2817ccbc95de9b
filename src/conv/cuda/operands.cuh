// Brings the operands of the tiled kernels into the shapes that they copy.
#pragma once

#include "conv/cuda/shared_tiles.cuh"

namespace plait::detail::conv::cuda {

/// The caller's own rows if they qualify, and otherwise a copy padded with zeros. With three
/// `parts`, the rows are floats to be cut into Thirds, and `group_bytes` counts one part.
class AlignedCopy {
 public:
  AlignedCopy(const Operation& op, const void* data, int64_t rows, int groups, int group_bytes,
              int parts);
  const AlignedRows& rows() const { return rows_; }

 private:
  Scratch<uint16_t> copy_;
  AlignedRows rows_;
};

/// A thread's sums hold two neighbouring columns of every eight. Weights are permuted so that those
/// of 32 columns are eight neighbours in the output.
inline constexpr int column_run = 32;

/// [groups, columns, taps, chunks, parts] images of a Swizzled<width, chunk_bytes>, padded with
/// zeros.
struct PackedWeights {
  int width;
  int chunk_bytes;
  int columns;
  int chunks;
  int parts;
};

/// The images begin at this byte. The first word is 0, for a kernel to count with.
inline constexpr int first_weight_tile = 128;

Array pack_weights(const Operation& op, const ImplicitGemm& product, const PackedWeights& packing);

}  // namespace plait::detail::conv::cuda
