// Reads StoredRows as working rows on the GPU. T is the working type. A Word is a stored value: a
// T, or the bits of either 16-bit type.
#pragma once

#include "knn/working.hpp"
#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/ptx/async_copy.cuh"

namespace plait::detail::neighbors::cuda {

/// Calls visit(T{}, Word{}) for rows of this type.
template <class Visit>
void visit_stored(DType dtype, const Visit& visit) {
  if (dtype == DType::float64) return visit(double{}, double{});
  if (dtype == DType::float32) return visit(float{}, float{});
  visit(float{}, uint16_t{});
}

/// Calls visit(Word{}) in a kernel.
template <class T, class Visit>
__device__ __forceinline__ auto visit_words(DType dtype, const Visit& visit) {
  if constexpr (sizeof(T) == 4) {
    if (dtype != DType::float32) return visit(uint16_t{});
  }
  return visit(T{});
}

/// Whether a row exists, and is allowed.
__device__ __forceinline__ bool is_present(const StoredRows& stored, const uint8_t* allowed,
                                           int64_t row) {
  return row < stored.rows.count() && (allowed == nullptr || allowed[row] != 0);
}

template <class T, class Word>
struct StoredRow {
  const Word* words;
  bool is_bfloat16;
  bool has_length;
  double length;
  double inverse;

  __device__ __forceinline__ StoredRow(const StoredRows& stored, int64_t row)
      : words(stored.rows.rows<Word>()[row]),
        is_bfloat16(stored.rows.dtype == DType::bfloat16),
        has_length(sizeof(Word) == 2 && stored.lengths != nullptr),
        length(has_length ? stored.lengths[row] : 1),
        inverse(has_length ? 1 / length : 1) {}

  template <int Size>
  __device__ __forceinline__ Pack<T, Size> widen(const Pack<Word, Size>& given) const {
    if constexpr (sizeof(Word) == 2) {
      Pack<T, Size> wide;
#pragma unroll
      for (int i = 0; i < Size; ++i) {
        wide.values[i] = is_bfloat16 ? upcast(same_bits<BFloat16>(given.values[i]))
                                     : upcast(same_bits<Float16>(given.values[i]));
      }
      if (!has_length) return wide;
#pragma unroll
      for (T& value : wide.values) value = to_unit(value);
      return wide;
    } else {
      return given;
    }
  }

  __device__ __forceinline__ T widen(Word word) const {
    return widen(Pack<Word, 1>{word}).values[0];
  }

 private:
  /// Gives unit_value without a division's branches. The first correction leaves the quotient
  /// within one unit in the last place, and by Markstein's theorem the second rounds it correctly.
  __device__ __forceinline__ float to_unit(double value) const {
    double quotient = value * inverse;
#pragma unroll
    for (int i = 0; i < 2; ++i)
      quotient = fused(fused(-quotient, length, value), inverse, quotient);
    return static_cast<float>(length < infinity<double> ? quotient : length);
  }
};

/// Loads the four values from `axis` on, which is a multiple of 4, with zeros past `dims`. If
/// `whole`, the row is made of aligned fours.
template <class Word>
__device__ __forceinline__ Pack<Word, 4> load_four(const Word* row, int axis, int dims,
                                                   bool whole) {
  Pack<Word, 4> four{};
  if (whole) {
    if (axis < dims) four = load_pack<4>(row + axis);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (axis + i < dims) four.values[i] = row[axis + i];
    }
  }
  return four;
}

PLAIT_INLINE bool has_whole_fours(const Clouds& rows) {
  return rows.dims % 4 == 0 && is_pack_aligned(rows.data);
}

}  // namespace plait::detail::neighbors::cuda
