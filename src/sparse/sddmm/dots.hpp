// What a kernel of the sampled product (SDDMM) is given. Each dot product is summed in an order
// that follows from its length and type alone.
#pragma once

#include "core/operation.hpp"
#include "sparse/matmul/product.hpp"

namespace plait::detail::sparse_ops {

/// out[slots[e]] = the dot product of row x_rows[e] of x and row y_rows[e] of y, for each entry e.
struct SampledDots {
  /// The type of x, y and out. It is never a 16-bit type.
  DType dtype;
  /// The length of a row of x or y, which are packed.
  int64_t depth;
  /// The number of rows in the longer of x and y.
  int64_t dense_rows;
  const void* x;
  const void* y;
  Integers x_rows;
  Integers y_rows;
  SlotNumbers slots;
  void* out;
};

PLAIT_PER_DEVICE(void sample_dots(const Operation& op, const SampledDots& dots))

namespace cpu {
/// Computes the entries from `begin` to `end`.
template <class Isa>
void sample_dots_part(const SampledDots& dots, int64_t begin, int64_t end);
}  // namespace cpu

}  // namespace plait::detail::sparse_ops
