// Prepares queries for the GPU's filter of inner products. A warp owns a query.
#pragma once

#include "knn/cuda/filter.cuh"
#include "knn/product_bound.hpp"

namespace plait::detail::neighbors::cuda {

inline constexpr int scaling_warps = 4;
/// The length of a scaled query, which keeps float16 far from overflow and underflow.
inline constexpr double query_length = 1024;
static_assert(0x1p16 * max_filter_dims <= max_scaled_length,
              "what float16 holds is never too long");

__device__ __forceinline__ double sum_of_lanes(double value) {
#pragma unroll
  for (int mask = 1; mask < warp_size; mask *= 2) value += __shfl_xor_sync(all_lanes, value, mask);
  return value;
}

/// Finds each query's bound, and scales the query. Where the bound does not hold, it writes zeros.
/// The first warp also writes a frame that leaves the scaled queries as they are.
template <class T>
__global__ void scale_kernel(Rows<T> queries, const T* frame, ProductBound<T>* bounds,
                             T* __restrict__ scaled, T* plain_frame) {
  const int64_t local = int64_t{blockIdx.x} * scaling_warps + warp_id();
  if (local >= queries.count) return;
  const int dims = queries.dims;
  const T* __restrict__ const row = queries[local];
  QuerySums own;
#pragma unroll 8
  for (int axis = lane_id(); axis < dims; axis += warp_size) own.add(row[axis], frame[axis]);
  const QuerySums sums{sum_of_lanes(own.squares), sum_of_lanes(own.centre_squares),
                       sum_of_lanes(own.centre_product)};
  const ProductBound<T> bound(sums, dims, frame[dims], query_length);
  if (lane_id() == 0) bounds[local] = bound;
#pragma unroll 8
  for (int axis = lane_id(); axis < dims; axis += warp_size) {
    scaled[local * dims + axis] =
        bound.holds() ? static_cast<T>(row[axis] * bound.query_scale()) : 0;
  }
  for (int axis = lane_id(); axis <= dims && local == 0; axis += warp_size) {
    plain_frame[axis] = axis < dims ? 0 : 1;
  }
}

/// The memory in which one chunk of queries after another is scaled.
template <class T>
class ScaledQueries {
 public:
  ScaledQueries(const Operation& op, int64_t longest, int dims) {
    memory_ = cut_scratch(op, [&](const auto& take) {
      take(bounds_, longest);
      take(scaled_, longest * dims);
      take(plain_frame_, dims + 1);
    });
  }

  /// Finds a chunk's bounds, and has the passes round its scaled queries.
  void round(const Operation& op, const Clouds& chunk, const FilterIndex& index,
             const FilterPasses& passes) const {
    const Grid grid{ceil_div<int64_t>(chunk.count(), scaling_warps), scaling_warps * warp_size};
    launch(op, scale_kernel<T>, grid, chunk.rows<T>(), index.frame.data<T>(), bounds_, scaled_,
           plain_frame_);
    passes.round(one_cloud(scaled_, chunk.dtype, chunk.count(), chunk.dims), plain_frame_);
  }

  const ProductBound<T>* bounds() const { return bounds_; }

 private:
  Array memory_;
  ProductBound<T>* bounds_ = nullptr;
  T* scaled_ = nullptr;
  T* plain_frame_ = nullptr;
};

}  // namespace plait::detail::neighbors::cuda
