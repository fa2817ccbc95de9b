// Centres, scales and rounds points to the float16 operands that scores.hpp describes.
#pragma once

#include "knn/algorithms.hpp"
#include "knn/cuda/filter_plan.hpp"
#include "knn/cuda/stored_rows.cuh"
#include "knn/filter_bound.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::neighbors::cuda {

/// Returns the error model of float16. `move` is the largest that was measured for the rows in
/// question.
PLAIT_INLINE Rounding half_rounding(int dims, float move) {
  return {.eta = move + 0x1p-22,
          .step = 0x1p-24,
          .gamma = (steps_of(dims) * step_columns + 2) * 0x1p-23};
}

/// Rounds one row, which four lanes share, and measures it.
///
/// A row that overflows float16 is "wild", and has a norm of -infinity. A row that is not finite,
/// and so is nobody's neighbour, has a norm of infinity. The operands of both must become zeros.
struct RowRounder {
  double squares = 0;
  float residues = 0;
  int faults = 0;

  /// Returns four columns as two pairs of float16.
  template <class T>
  __device__ __forceinline__ uint2 round(const Pack<T, 4>& values, const Pack<T, 4>& centre,
                                         T scale) {
    uint32_t pairs[2] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      faults |= isfinite(values.values[i]) ? 0 : 1;
      const T scaled = (values.values[i] - centre.values[i]) * scale;
      const auto rounded = downcast<Float16>(scaled);
      const auto residue = static_cast<float>(scaled - upcast(rounded));
      residues = fused(residue, residue, residues);
      squares += upcast(rounded) * upcast(rounded);  // the square is exact
      pairs[i / 2] |= uint32_t{rounded.bits} << (i % 2 * 16);
    }
    return {pairs[0], pairs[1]};
  }

  __device__ __forceinline__ void add(const RowRounder& other) {
    squares += other.squares;
    residues += other.residues;
    faults |= other.faults;
  }

  /// Gives each of the four lanes the sums of all.
  __device__ __forceinline__ void join_lanes() {
#pragma unroll
    for (int mask = 1; mask < 4; mask *= 2) {
      add({__shfl_xor_sync(all_lanes, squares, mask), __shfl_xor_sync(all_lanes, residues, mask),
           __shfl_xor_sync(all_lanes, faults, mask)});
    }
  }

  __device__ __forceinline__ bool fits() const { return isfinite(squares); }

  __device__ __forceinline__ float half_norm() const {
    if (faults != 0) return infinity<float>;
    return fits() ? static_cast<float>(squares / 2) : -infinity<float>;
  }

  /// Returns how far rounding moved the row, over its length.
  __device__ __forceinline__ float move() const {
    // The extra 1% covers the sum's own rounding, and measuring against the rounded length.
    const float ratio = 1.01F * sqrtf(residues / static_cast<float>(squares));
    return fits() && squares != 0 ? fminf(ratio, 0x1p-11F) : 0;
  }
};

/// How a fragment's 128 words are laid out.
enum class FragmentLayout : uint8_t {
  /// 16 bytes for each lane, as the instructions take their first operand in registers.
  rows,
  /// Four 8 x 8 matrices, as they are read from shared memory.
  matrices,
  /// 16 bytes for each lane, as two instructions take their second operands.
  columns
};

/// The order of rounded rows: that of the queries, a StridedOrder, or that of bitmask_row.
enum class RowOrder : uint8_t { given, strided, bitmask };

struct OperandLayout {
  RowOrder order;
  FragmentLayout fragments;
  /// The tiles of a bundle (scores.hpp).
  int bundle = 1;
};

/// Rows to round into whole tiles. Padding becomes zeros with a norm of infinity.
struct RoundingJob {
  StoredRows rows;
  /// Rows in the given order are queries, and are negated.
  OperandLayout layout;
  int64_t tiles;
  /// The centre, and then the scale.
  const void* frame;
  void* operands;
  float* half_norms;
  /// Each query's move, or the references' largest.
  float* moves;
};

void round_rows(const Operation& op, const RoundingJob& job);

/// Chooses a frame for the references, and rounds them.
FilterIndex round_references(const Operation& op, const StoredRows& references,
                             OperandLayout layout, bool keep);

/// Returns the index's norms with infinity for the references that the problem does not allow. It
/// allocates `memory` if there is a mask.
const float* allowed_norms(const Operation& op, const FilterIndex& index, RowOrder order,
                           const SearchProblem& problem, Array& memory);

}  // namespace plait::detail::neighbors::cuda
