// The GPU's conversions from CSR, and the helpers that they share. Each returns whether it applied.
// Those to padded formats write a piece of the result while the entries that belong in it are at
// hand, so that each piece goes to memory once.
#pragma once

#include "core/cuda/launch.cuh"
#include "primitives/cuda/warp.cuh"
#include "sparse/convert/csr.hpp"

namespace plait::detail::sparse_ops::cuda {

/// CSR to BSR. The dense and the compressed level of `target` are blocks of the rows and of the
/// columns, and their remainders follow. It gives up, after one launch, on a row of very many
/// blocks.
bool csr_to_bsr(const Operation& op, const CsrView& source, int row_dimension, Tensor& target);

/// CSR to DIA. It gives up if there are many diagonals.
bool csr_to_dia(const Operation& op, const CsrView& source, int row_dimension, Tensor& target);

/// CSR to CSC. It applies only if a column number takes two radix digits, and the low digit fits
/// one 32-bit word together with a row number.
bool csr_to_csc(const Operation& op, const CsrView& source, Tensor& target);

/// Visits a type of the size of a value.
template <class Visit>
void visit_value(DType dtype, const Visit& visit) {
  switch (size_of(dtype)) {
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    case 8: return visit(Pair<uint32_t>{});
    default: return visit(Pair<uint64_t>{});
  }
}

/// Reads an element of a CsrView's `pos` or `crd`, all of which fit an int.
__device__ __forceinline__ int index_at(const Integers& array, int i) {
  return __ldg(static_cast<const int*>(array.data) + (i << (array.wide ? 1 : 0)));
}

/// Sets `count` values to zero. A whole warp calls it, and any of its lanes may then write there.
template <class Value>
__device__ __forceinline__ void clear(Value* to, int64_t count) {
  int64_t done = 0;
  if (reinterpret_cast<uintptr_t>(to) % 16 == 0) {
    const int64_t lines = count * sizeof(Value) / 16;
    for (int64_t i = lane_id(); i < lines; i += warp_size) reinterpret_cast<uint4*>(to)[i] = {};
    done = lines * (16 / sizeof(Value));
  }
  for (int64_t i = done + lane_id(); i < count; i += warp_size) to[i] = {};
  __syncwarp();
}

/// Returns the place of the last of `count` ascending values that is at most `value`. The first
/// must be.
__device__ __forceinline__ int last_at_most(const int* values, int count, int value) {
  int place = 0;
  for (; count > 1; count -= count / 2) place += values[place + count / 2] <= value ? count / 2 : 0;
  return place;
}

}  // namespace plait::detail::sparse_ops::cuda
