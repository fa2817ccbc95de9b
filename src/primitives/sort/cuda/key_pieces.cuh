// How a kernel reads a table's keys, and tells their leading bits from their last ones, the tail.
#pragma once

#include "primitives/sort/columns.hpp"

namespace plait::detail::cuda {

/// The bits of a key that lie in one unit of its column.
struct KeyPiece {
  const uint32_t* units;
  int stride;
  int shift;
  int bits;
  /// The bits of all later pieces.
  int later_bits;

  __host__ __device__ uint32_t operator[](int64_t row) const { return units[row * stride]; }
  /// How many of its bits are among the keys' last `tail_bits`.
  __host__ __device__ int in_tail(int tail_bits) const {
    return clamp(tail_bits - later_bits, 0, bits);
  }
  /// The mask of its other bits.
  __host__ __device__ uint32_t leading(int tail_bits) const {
    return (low_bits(bits) ^ low_bits(in_tail(tail_bits))) << shift;
  }
};

/// A table's keys in pieces, the least significant first.
struct KeyPieces {
  static constexpr int max_keys = 8;

  int count = 0;
  KeyPiece of[2 * max_keys] = {};

  KeyPieces(const std::vector<HeldColumn>& columns, const std::vector<SortKey>& keys) {
    int later_bits = 0;
    for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
      const Column& column = columns[key->column];
      const int end = key->shift + key->bits;
      for (int shift = key->shift; shift < end; shift += of[count++].bits) {
        const int bits = (shift < 32 ? min(end, 32) : end) - shift;
        of[count] = {static_cast<const uint32_t*>(column.data) + shift / 32, column.stride,
                     shift % 32, bits, later_bits};
        later_bits += bits;
      }
    }
  }
};

}  // namespace plait::detail::cuda
