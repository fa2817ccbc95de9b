// The walker that finds a radius graph by brute force. A lane measures a few references of a tile.
#pragma once

#include "knn/graph/cuda/rows.cuh"

namespace plait::detail::neighbors::cuda {

template <class T>
struct ScanWalker {
  using Real = T;
  static constexpr int run = Pack<T>::size;
  static constexpr int tile_size = run * warp_size;

  SearchProblem problem;
  /// The references, as transpose_references lays them out.
  const Pack<T>* tiles;
  SquareLimits limits;
  int64_t first;
  int64_t turns;
  int64_t layers;

  __device__ __forceinline__ bool is_shared(int64_t) const { return true; }
  __device__ __forceinline__ int64_t row_at(int64_t turn) const { return first + turn; }

  template <class Visit>
  __device__ __forceinline__ void walk(int64_t turn, const Visit& visit) const {
    const int64_t query = first + turn;
    const RowRange range = references_of(problem, query);
    const T* const own = problem.queries.rows<T>()[query];
    const int dims = problem.queries.dims;
    const auto limit = static_cast<T>(limits[query]);
    for (int64_t tile = range.begin / tile_size + blockIdx.y; tile * tile_size < range.end;
         tile += gridDim.y) {
      const Pack<T>* const columns = tiles + tile * dims * warp_size + lane_id();
      T sums[run] = {};
#pragma unroll 4
      for (int64_t axis = 0; axis < dims; ++axis) {
        const Pack<T> others = columns[axis * warp_size];
#pragma unroll
        for (int i = 0; i < run; ++i) {
          sums[i] = problem.products ? fused(own[axis], others.values[i], sums[i])
                                     : add_column(sums[i], own[axis], others.values[i]);
        }
      }
#pragma unroll
      for (int i = 0; i < run; ++i) {
        const int64_t row = tile * tile_size + lane_id() * run + i;
        const T distance = problem.products ? distance_of_product(sums[i]) : sums[i];
        visit(distance, static_cast<uint32_t>(row),
              distance <= limit && row >= range.begin && row < range.end &&
                  !(problem.exclude_self && row == query));
      }
    }
  }
};

}  // namespace plait::detail::neighbors::cuda
