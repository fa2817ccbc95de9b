// The engine of mma.sync, for sm_80 and later. A float is multiplied as TF32.
#pragma once

#include "conv/cuda/engine.cuh"

namespace plait::detail::cuda {

template <bool Transposed>
__device__ __forceinline__ void load_matrices(uint32_t (&to)[4], uint32_t address) {
#define PLAIT_LDMATRIX(how)                                                           \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                   \
               : "r"(address)                                                         \
               : "memory")
  if constexpr (Transposed) {
    PLAIT_LDMATRIX(".trans");
  } else {
    PLAIT_LDMATRIX("");
  }
#undef PLAIT_LDMATRIX
}

/// 16 rows by 8 columns, over two pieces of depth.
template <class T>
__device__ __forceinline__ void mma(float* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define PLAIT_MMA(shape, type)                                     \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type      \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, Float16>) {
    PLAIT_MMA("m16n8k16", "f16");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    PLAIT_MMA("m16n8k16", "bf16");
  } else {
    PLAIT_MMA("m16n8k8", "tf32");
  }
#undef PLAIT_MMA
}

template <class Shape>
struct MmaEngine : Fragments<Shape> {
  using Base = Fragments<Shape>;
  static_assert(!Shape::outer || Shape::size == 2, "ldmatrix transposes only 16-bit values");

  /// Loads 16 rows (or columns) of the product from `first` on, over step `k` of the depth.
  /// `upper` and `deeper` say which 8 x 8 quarter this lane addresses.
  template <class Tile>
  __device__ __forceinline__ static void load(uint32_t (&to)[4], uint32_t tile, int first, int k,
                                              int upper, int deeper) {
    const int line = lane_id() % 8;
    load_matrices<Shape::outer>(
        to, tile + (Shape::outer ? Tile::offset(deeper * 8 + line, first / 8 + upper) +
                                       16 * k * Tile::panel_width
                                 : Tile::offset(upper * 8 + line, 2 * k + deeper) +
                                       first * Tile::panel_width));
  }

  __device__ __forceinline__ void multiply(const char* stage, uint32_t slices) {
    if (!Base::has_any(slices)) return;
    const uint32_t a_tile = shared_address(stage);
    const uint32_t b_tile = a_tile + Shape::A::bytes;
    const int odd = lane_id() / 8 % 2;
    const int high = lane_id() / 16;
#pragma unroll
    for (int k = 0; k < Shape::depth * Shape::size / (2 * piece_bytes); ++k) {
      uint32_t a[Base::bands][4];
#pragma unroll
      for (int band = 0; band < Base::bands; ++band) {
        load<typename Shape::A>(a[band], a_tile, Base::first_row() + 16 * band, k, odd, high);
      }
#pragma unroll
      for (int column = 0; column < Base::width; column += 16) {
        uint32_t b[4];
        load<typename Shape::B>(b, b_tile, Base::first_column() + column, k, high, odd);
#pragma unroll
        for (int band = 0; band < Base::bands; ++band) {
          mma<typename Shape::T>(&this->sums[band][column / 2], a[band], b[0], b[1]);
          mma<typename Shape::T>(&this->sums[band][column / 2 + 4], a[band], b[2], b[3]);
        }
      }
    }
  }
};

}  // namespace plait::detail::cuda
