// DIA SpMM and SpMV on the GPU. A thread owns a pack of c in the first, and a warp owns a range of
// rows in the second. A stripe is the slots that store one diagonal. No slot that lies outside the
// matrix is read.
#pragma once

#include "sparse/matmul/cuda/sums.cuh"

namespace plait::detail::sparse_ops::cuda {

/// DIA SpMM. A thread owns one pack of c, and reads `Depth` stripes at a time. `Index` must hold
/// twice the size of each array.
template <class SemiringOps, class Index, int Size, int Depth>
__global__ void spmm_dia_kernel(const __grid_constant__ TypedProduct<SemiringOps> product,
                                const __grid_constant__ Diagonals diagonals) {
  using T = typename SemiringOps::Value;
  using Unsigned = std::make_unsigned_t<Index>;
  if (global_thread() * Size >= product.rows * product.columns) return;
  const auto place = static_cast<Index>(global_thread() * Size);
  const auto columns = static_cast<Index>(product.columns);
  const auto count = static_cast<Index>(diagonals.count);
  const auto stripe = static_cast<Index>(diagonals.by_row ? product.rows : product.inner);
  const Index row = place / columns;
  const T* b = product.b_data() + (place - row * columns);
  const auto offsets =
      typed_indices<std::conditional_t<sizeof(Index) == 4, int32_t, void>>(diagonals.offsets);

  Pack<T, Size> sums = zero_pack<Size>(product.ops);
#pragma unroll 1
  for (Index done = 0; done < count; done += Depth) {
    T a[Depth];
    Pack<T, Size> gathered[Depth];
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      const Index which = min<Index>(done + i, count - 1);
      const Index column = diagonals.row_sign * row + diagonals.offset_sign * offsets[which];
      const bool inside =
          done + i < count && static_cast<Unsigned>(column) < static_cast<Unsigned>(product.inner);
      a[i] = inside ? product.a_data()[which * stripe + (diagonals.by_row ? row : column)] : T{};
      gathered[i] = load_pack<Size>(b + (inside ? column * columns : 0));
    }
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      if (!equals_zero(a[i])) step_pack(product.ops, sums, a[i], gathered[i]);
    }
  }
  finish_pack(product, place, sums);
}

/// Loads a value that is read only once. It leaves the L1 cache to b, which saves 5%.
__device__ __forceinline__ float load_once(const float* from) {
  float value;
  asm volatile("ld.global.nc.L1::evict_first.f32 %0, [%1];" : "=f"(value) : "l"(from));
  return value;
}

__device__ __forceinline__ double load_once(const double* from) {
  double value;
  asm volatile("ld.global.nc.L1::evict_first.f64 %0, [%1];" : "=d"(value) : "l"(from));
  return value;
}

/// DIA SpMV, which is kept beside the general kernel for speed. A warp owns 32 * `Rows` rows. Each
/// lane works out where one stripe meets them and tells the others, so that no load waits for
/// another and a term costs one comparison.
template <class SemiringOps, int Rows, int Depth, bool ByRow>
__global__ void __launch_bounds__(product_threads, 48 / sizeof(typename SemiringOps::Value))
    spmv_dia_kernel(const __grid_constant__ TypedProduct<SemiringOps> product,
                    const __grid_constant__ Diagonals diagonals) {
  using T = typename SemiringOps::Value;
  static_assert(warp_size % Depth == 0);
  constexpr int warp_rows = Rows * warp_size;
  const int64_t first = global_thread(product.backwards) / warp_size * warp_rows;
  if (first >= product.rows) return;
  const int64_t row = first + lane_id();
  const int64_t stripe = ByRow ? product.rows : product.inner;
  const auto own_rows = static_cast<int>(min<int64_t>(warp_rows, product.rows - first));

  Pack<T, Rows> sums = zero_pack<Rows>(product.ops);
#pragma unroll 1
  for (int64_t done = 0; done < diagonals.count; done += warp_size) {
    const auto count = static_cast<int>(min<int64_t>(warp_size, diagonals.count - done));
    int64_t own_shift = 0;
    int own_range = 0;  // the first of the warp's rows that is inside, and how many are
    if (lane_id() < count) {
      own_shift = diagonals.offset_sign * diagonals.offsets[done + lane_id()];
      const auto begin = static_cast<int>(clamp<int64_t>(-own_shift - first, 0, own_rows));
      const auto end =
          static_cast<int>(clamp<int64_t>(product.inner - own_shift - first, 0, own_rows));
      own_range = begin << 16 | (end - begin);
    }
    const T* values = product.a_data() + done * stripe + row;
#pragma unroll 1
    for (int next = 0; next < count; next += Depth) {
      T a[Depth][Rows];
      T gathered[Depth][Rows];
#pragma unroll
      for (int i = 0; i < Depth; ++i, values += stripe) {
        const int64_t shift = __shfl_sync(all_lanes, own_shift, next + i);
        const int range = __shfl_sync(all_lanes, own_range, next + i);
#pragma unroll
        for (int j = 0; j < Rows; ++j) {
          const bool inside =
              static_cast<unsigned>(lane_id() + j * warp_size - (range >> 16)) < (range & 0xFFFFU);
          a[i][j] = inside ? load_once(values + (ByRow ? 0 : shift) + j * warp_size) : 0;
          gathered[i][j] = inside ? __ldg(product.b_data() + row + shift + j * warp_size) : 0;
        }
      }
#pragma unroll
      for (int i = 0; i < Depth * Rows; ++i) {
        T& sum = sums.values[i % Rows];
        const T value = a[i / Rows][i % Rows];
        if (value != 0) sum = product.ops.step(sum, value, gathered[i / Rows][i % Rows]);
      }
    }
  }
#pragma unroll
  for (int j = 0; j < Rows; ++j) {
    if (row + j * warp_size < product.rows) product.finish(row + j * warp_size, sums.values[j]);
  }
}

template <class Index, int Size, int Depth, class SemiringOps>
void launch_spmm_dia(const Operation& op, const TypedProduct<SemiringOps>& product,
                     const Diagonals& diagonals) {
  launch(op, spmm_dia_kernel<SemiringOps, Index, Size, Depth>,
         grid_for(product.rows * product.columns / Size, product_threads), product, diagonals);
}

template <int Rows, int Depth, class SemiringOps>
void launch_spmv_dia(const Operation& op, const TypedProduct<SemiringOps>& product,
                     const Diagonals& diagonals) {
  const int64_t warps = ceil_div<int64_t>(product.rows, Rows * warp_size);
  launch(op,
         diagonals.by_row ? spmv_dia_kernel<SemiringOps, Rows, Depth, true>
                          : spmv_dia_kernel<SemiringOps, Rows, Depth, false>,
         grid_for(warps * warp_size, product_threads), product, diagonals);
}

}  // namespace plait::detail::sparse_ops::cuda
