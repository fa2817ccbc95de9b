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

  __device__ __forceinline__ StoredRow(const StoredRows& stored, int64_t row)
      : words(stored.rows.rows<Word>()[row]),
        is_bfloat16(stored.rows.dtype == DType::bfloat16),
        has_length(sizeof(Word) == 2 && stored.lengths != nullptr),
        length(has_length ? stored.lengths[row] : 1) {}

  __device__ __forceinline__ T widen(Word word) const {
    if constexpr (sizeof(Word) == 2) {
      const float wide =
          is_bfloat16 ? upcast(same_bits<BFloat16>(word)) : upcast(same_bits<Float16>(word));
      return has_length ? unit_value<float>(wide, length) : wide;
    } else {
      return word;
    }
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

/// Returns the direct distance, or the inner product, of a query and a stored row. One lane reads
/// the row, so it asks for much of it at once.
template <bool Products, class T, class Word>
__device__ __forceinline__ T measure_row(const T* query, const StoredRow<T, Word>& row, int dims) {
  constexpr int run = full_pack<Word>;
  constexpr int batch = 32 / run;
  constexpr int line = 128 / sizeof(Word);
  for (int axis = 0; axis < min(dims, 32 * line); axis += line) prefetch_line(row.words + axis);
  T sum = 0;
  const auto add = [&](T own, Word word) {
    sum = Products ? fused(own, row.widen(word), sum) : add_column(sum, own, row.widen(word));
  };
  const auto add_pack = [&](int axis, const Pack<Word>& words) {
    const auto own = load_pack<run>(query + axis);
#pragma unroll
    for (int i = 0; i < run; ++i) add(own.values[i], words.values[i]);
  };
  int axis = 0;
  if (is_pack_aligned(query) && is_pack_aligned(row.words)) {
#pragma unroll 1
    for (; axis + batch * run <= dims; axis += batch * run) {
      Pack<Word> words[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) words[i] = load_pack<run>(row.words + axis + i * run);
#pragma unroll
      for (int i = 0; i < batch; ++i) add_pack(axis + i * run, words[i]);
    }
#pragma unroll 1
    for (; axis + run <= dims; axis += run) add_pack(axis, load_pack<run>(row.words + axis));
  }
  for (; axis < dims; ++axis) add(query[axis], row.words[axis]);
  return sum;
}

/// Measures a pair of a search, as measure_row does.
template <bool Products, class T>
__device__ __forceinline__ T measure_pair(const SearchProblem& problem, int64_t query,
                                          int64_t reference) {
  return visit_words<T>(problem.references.dtype, [&]<class Word>(Word) {
    return measure_row<Products>(problem.queries.rows<T>()[query],
                                 StoredRow<T, Word>(stored_references(problem), reference),
                                 problem.queries.dims);
  });
}

}  // namespace plait::detail::neighbors::cuda
