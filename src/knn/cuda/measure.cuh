// The exact distances or inner products of one query and up to 32 stored rows, one for each lane of
// a warp. A sum is one chain over the columns, so no lanes can share it.
#pragma once

#include "knn/cuda/stored_rows.cuh"
#include "knn/products.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::neighbors::cuda {

/// The kernels that measure have at most this many warps.
inline constexpr int measuring_warps = 4;
/// From this many columns on, the lanes read float32 rows together. For 16-bit rows that was
/// slower.
inline constexpr int min_shared_dims = 128;

template <bool Products, class T>
__device__ __forceinline__ T add_term(T sum, T query, T reference) {
  return Products ? fused(query, reference, sum) : add_column(sum, query, reference);
}

/// One lane reads its own row.
template <bool Products, class T, class Word>
__device__ __forceinline__ T measure_alone(const T* __restrict__ query,
                                           const StoredRow<T, Word>& row, int dims) {
  constexpr int run = full_pack<Word>;
  T sum = 0;
  int axis = 0;
  if (is_pack_aligned(query) && is_pack_aligned(row.words)) {
#pragma unroll 8
    for (; axis + run <= dims; axis += run) {
      const auto own = load_pack<run>(query + axis);
      const auto other = row.widen(load_pack<run>(row.words + axis));
#pragma unroll
      for (int i = 0; i < run; ++i) sum = add_term<Products>(sum, own.values[i], other.values[i]);
    }
  }
#pragma unroll 1
  for (; axis < dims; ++axis)
    sum = add_term<Products>(sum, query[axis], row.widen(row.words[axis]));
  return sum;
}

/// Some columns of each lane's row, and then of the query. The spare pack spreads them over the
/// banks.
struct SharedColumns {
  static constexpr int packs = warp_size / 2;

  Pack<float> rows[warp_size + 1][packs + 1];

  static __device__ __forceinline__ SharedColumns& of_warp() {
    __shared__ SharedColumns of_warps[measuring_warps];
    return of_warps[warp_id()];
  }
};

/// Each half of the warp reads 64 columns of one row at a time, for the first `count` lanes. The
/// zeros that pad the last columns change no sum.
template <bool Products>
__device__ __forceinline__ float measure_together(const SearchProblem& problem, int64_t query,
                                                  const float* own, int count) {
  constexpr int packs = SharedColumns::packs;
  constexpr int batch = 8;
  SharedColumns& shared = SharedColumns::of_warp();
  const int dims = problem.queries.dims;
  const bool whole = has_whole_fours(problem.references);
  const int pack = lane_id() % packs;
  const auto address = reinterpret_cast<uintptr_t>(own);
  float sum = 0;
#pragma unroll 1
  for (int axis = 4 * pack; axis - 4 * pack < dims; axis += 4 * packs) {
    const auto values = load_four(problem.queries.rows<float>()[query], axis, dims,
                                  has_whole_fours(problem.queries));
    __syncwarp();
#pragma unroll 1
    for (int first = lane_id() / packs; first - lane_id() / packs < count; first += 2 * batch) {
      Pack<float> fours[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const int lane = first + 2 * i;
        const auto* const words =
            reinterpret_cast<const float*>(__shfl_sync(all_lanes, address, lane));
        fours[i] = load_four(words, axis, lane < count ? dims : 0, whole);
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) shared.rows[first + 2 * i][pack] = fours[i];
    }
    if (lane_id() < packs) shared.rows[warp_size][pack] = values;
    __syncwarp();
    if (lane_id() >= count) continue;
#pragma unroll
    for (int i = 0; i < packs; ++i) {
      const Pack<float> x = shared.rows[warp_size][i];
      const Pack<float> y = shared.rows[lane_id()][i];
#pragma unroll
      for (int j = 0; j < 4; ++j) sum = add_term<Products>(sum, x.values[j], y.values[j]);
    }
  }
  return sum;
}

/// Returns the distance, or what stands for the inner product, of each of the first `count` lanes'
/// `reference`. The other lanes get infinity. `Together` is measures_together.
template <bool Products, bool Together, class T>
__device__ __forceinline__ T measure_lanes(const SearchProblem& problem, int64_t query,
                                           int64_t reference, int count) {
  const bool has_row = lane_id() < count;
  const int dims = problem.queries.dims;
  const auto fetch = [&]<class Word>(Word) {
    constexpr int line = 128 / sizeof(Word);
    const StoredRow<T, Word> row(stored_references(problem), has_row ? reference : 0);
    for (int axis = 0; axis < min(dims, 32 * line) && has_row; axis += line) {
      prefetch_line(row.words + axis);
    }
    return row;
  };
  T sum = 0;
  if constexpr (Together) {
    sum = measure_together<Products>(problem, query, fetch(T{}).words, count);
  } else if (has_row) {
    sum = visit_words<T>(problem.references.dtype, [&](auto word) {
      return measure_alone<Products>(problem.queries.rows<T>()[query], fetch(word), dims);
    });
  }
  if (!has_row) return infinity<T>;
  return Products ? distance_of_product(sum) : sum;
}

inline bool measures_together(const SearchProblem& problem) {
  return problem.references.dtype == DType::float32 && problem.queries.dims >= min_shared_dims;
}

}  // namespace plait::detail::neighbors::cuda
