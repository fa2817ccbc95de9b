// The engine of mma.sync, for sm_80 and later. A float is multiplied as TF32.
#pragma once

#include "conv/cuda/engine.cuh"
#include "primitives/cuda/tensor_cores.cuh"

namespace plait::detail::cuda {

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
