// The MMA policies of plain fused multiply-adds (a SIMT GEMM), for float32 at full precision and
// for float64. A thread owns a small block of the sums, and reads its operands 16 bytes at a time.
#pragma once

#include "conv/cuda/mma_policy.cuh"

namespace plait::detail::conv::cuda {

/// A piece: the 16 bytes that one load or asynchronous copy moves.
template <class T>
using Piece = Pack<T, piece_bytes / sizeof(T)>;

template <class T>
__device__ __forceinline__ Piece<T> piece_at(const char* address) {
  return load_pack<full_pack<T>>(reinterpret_cast<const T*>(address));
}

/// The policy for the implicit GEMM, where a piece runs along the depth and so gives a dot product.
template <class Shape>
struct FmaDotPolicy : Fragments<Shape> {
  using Base = Fragments<Shape>;
  using T = typename Shape::T;

  __device__ __forceinline__ void multiply(const char* stage, uint32_t slices) {
    using A = typename Shape::A;
    using B = typename Shape::B;
    if (!Base::has_any(slices)) return;
#pragma unroll 2
    for (int piece = 0; piece < A::pieces; ++piece) {
      const char* rows = stage + A::offset(Base::row_of(0, 0), piece);
      Piece<T> a[2 * Base::bands];
#pragma unroll
      for (int r = 0; r < 2 * Base::bands; ++r) a[r] = piece_at<T>(rows + 8 * r * A::panel_width);
#pragma unroll
      for (int c = 0; c < Base::width / 4; ++c) {
        const int column = Base::first_column() + lane_id() % 4 * 2 + c % 2;
        const Piece<T> b =
            piece_at<T>(stage + A::bytes + B::offset(column, piece) + c / 2 * 8 * B::panel_width);
#pragma unroll
        for (int k = 0; k < piece_bytes / Shape::size; ++k) {
#pragma unroll
          for (int r = 0; r < 2 * Base::bands; ++r) {
            T& sum = this->sums[r / 2][c / 2 * 4 + r % 2 * 2 + c % 2];
            sum = fma(a[r].values[k], b.values[k], sum);
          }
        }
      }
    }
  }
};

/// The policy for wgrad, where a piece runs along a side of the sums and two give an outer product.
/// A warp's lanes cover 4 x 8 pieces.
template <class Shape>
struct FmaOuterPolicy : Shape {
  using T = typename Shape::T;
  using A = typename Shape::A;
  using B = typename Shape::B;
  static constexpr int lag = 0;
  static constexpr bool asynchronous = false;
  static constexpr int count = piece_bytes / Shape::size;
  static constexpr int down = A::pieces / (4 * Shape::warps_m);
  static constexpr int across = B::pieces / (8 * Shape::warps_n);

  T sums[down * count][across * count] = {};

  __device__ static int a_piece(int i) {
    return (i * Shape::warps_m + warp_id() % Shape::warps_m) * 4 + lane_id() / 8;
  }
  __device__ static int b_piece(int i) {
    return (i * Shape::warps_n + warp_id() / Shape::warps_m) * 8 + lane_id() % 8;
  }

  __device__ __forceinline__ void multiply(const char* stage, uint32_t) {
#pragma unroll 1
    for (int first = 0; first < Shape::depth; first += 8) {
      const char* rows = stage + first * A::panel_width;
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        Piece<T> a[down];
        Piece<T> b[across];
#pragma unroll
        for (int i = 0; i < down; ++i) a[i] = piece_at<T>(rows + A::offset(k, a_piece(i)));
#pragma unroll
        for (int i = 0; i < across; ++i) {
          b[i] = piece_at<T>(rows + A::bytes + B::offset(k, b_piece(i)));
        }
#pragma unroll
        for (int r = 0; r < down * count; ++r) {
#pragma unroll
          for (int c = 0; c < across * count; ++c) {
            sums[r][c] =
                fma(a[r / count].values[r % count], b[c / count].values[c % count], sums[r][c]);
          }
        }
      }
    }
  }

  __device__ void settle() {}
  __device__ void finish() {}

  template <class Visit>
  __device__ __forceinline__ void for_each_pair(const Visit& visit) const {
#pragma unroll
    for (int r = 0; r < down * count; ++r) {
#pragma unroll
      for (int c = 0; c < across * count; c += 2) {
        visit(a_piece(r / count) * count + r % count, b_piece(c / count) * count + c % count,
              sums[r][c], sums[r][c + 1]);
      }
    }
  }
};

}  // namespace plait::detail::conv::cuda
