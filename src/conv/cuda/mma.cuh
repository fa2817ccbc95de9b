// The MMA policies of mma.sync, for the tensor cores of sm_80 and later. A warp owns a rectangle of
// the block's sums, and loads its operands with ldmatrix. A float is multiplied as TF32.
#pragma once

#include "conv/cuda/mma_policy.cuh"
#include "primitives/cuda/ptx/mma.cuh"

namespace plait::detail::conv::cuda {

template <class Shape>
struct MmaSyncPolicy : Fragments<Shape> {
  using Base = Fragments<Shape>;
  static_assert(!Shape::transposed || Shape::size == 2, "ldmatrix transposes only 16-bit values");

  /// Loads the operand fragment for 16 rows (or columns) of the product from `first` on, at step
  /// `k` of the depth. `upper` and `deeper` say which 8 x 8 quarter this lane addresses.
  template <class Tile>
  __device__ __forceinline__ static void load(uint32_t (&to)[4], uint32_t tile, int first, int k,
                                              int upper, int deeper) {
    const int line = lane_id() % 8;
    ldmatrix<Shape::transposed>(
        to, tile + (Shape::transposed ? Tile::offset(deeper * 8 + line, first / 8 + upper) +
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

/// mma.sync for wide tiles, where a warp has 64 x 64 sums and few warps share a multiprocessor. The
/// operands are double-buffered in registers, as in CUTLASS's multistage main loop. A stage's last
/// products wait until the next stage's first operands are loading, so that the tensor cores have
/// work right after the barrier.
template <class Shape>
struct PipelinedMmaPolicy : MmaSyncPolicy<Shape> {
  using Base = MmaSyncPolicy<Shape>;
  /// How many instructions deep a stage is.
  static constexpr int depths = Shape::depth * Shape::size / (2 * piece_bytes);
  static_assert(depths % 2 == 0, "a stage's last operands must land in the second buffer");

  __device__ __forceinline__ void begin_step(const char* stage) {
    load_operands(operands_[0], stage, 0);
    accumulate(operands_[1]);
  }

  __device__ __forceinline__ void multiply(const char* stage, uint32_t) {
#pragma unroll
    for (int k = 1; k < depths; ++k) {
      load_operands(operands_[k % 2], stage, k);
      accumulate(operands_[(k - 1) % 2]);
    }
  }

  __device__ __forceinline__ void finish() { accumulate(operands_[1]); }

 private:
  struct Operands {
    uint32_t a[Base::bands][4];
    uint32_t b[Base::width / 16][4];
  };

  __device__ __forceinline__ static void load_operands(Operands& to, const char* stage, int k) {
    const uint32_t a_tile = shared_address(stage);
    const int odd = lane_id() / 8 % 2;
    const int high = lane_id() / 16;
#pragma unroll
    for (int i = 0; i < Base::bands; ++i) {
      Base::template load<typename Shape::A>(to.a[i], a_tile, Base::first_row() + 16 * i, k, odd,
                                             high);
    }
#pragma unroll
    for (int i = 0; i < Base::width / 16; ++i) {
      Base::template load<typename Shape::B>(to.b[i], a_tile + Shape::A::bytes,
                                             Base::first_column() + 16 * i, k, high, odd);
    }
  }

  /// Goes down and up the bands in turn, so that each instruction shares an operand with the last.
  __device__ __forceinline__ void accumulate(const Operands& from) {
#pragma unroll
    for (int column = 0; column < Base::width / 8; ++column) {
      const uint32_t* b = from.b[column / 2] + column % 2 * 2;
#pragma unroll
      for (int i = 0; i < Base::bands; ++i) {
        const int band = column % 2 == 0 ? i : Base::bands - 1 - i;
        mma<typename Shape::T>(&this->sums[band][4 * column], from.a[band], b[0], b[1]);
      }
    }
  }

  /// The two register buffers. The second starts as zeros, so the first step needs no special case.
  Operands operands_[2] = {};
};

}  // namespace plait::detail::conv::cuda
