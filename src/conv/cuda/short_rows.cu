// The implicit GEMM for 16-bit rows so short that a step multiplies several taps side by side. A
// step's instructions and its barrier take longer than the products of one such tap.
//
// A block owns one tile and 32 of a group's columns, and a warp 32 of the rows. The main loop is
// that of implicit_gemm.cuh, except that a thread gathers under only one of a step's taps.
#include "conv/cuda/implicit_gemm_params.cuh"
#include "conv/cuda/kernels.hpp"
#include "conv/cuda/mma.cuh"
#include "primitives/cuda/ptx/pdl.cuh"

namespace plait::detail::conv::cuda {
namespace {

using PackedTile = Swizzled<32, 64>;

template <class MmaPolicy, int Taps>
struct ShortRowsShared {
  /// How many steps ahead of the multiplication the copies run.
  static constexpr int ahead = MmaPolicy::stages - 1;
  static constexpr int ring = 2 * ahead + 1;

  char stages[MmaPolicy::stages][MmaPolicy::stage_bytes];
  GatherIndices gather_indices[ring][Taps];
};

template <class MmaPolicy, int Taps>
__global__ void __launch_bounds__(MmaPolicy::threads, MmaPolicy::blocks)
    short_rows_kernel(const __grid_constant__ ImplicitGemmParams params, int64_t first_tile) {
  using Memory = ShortRowsShared<MmaPolicy, Taps>;
  using A = typename MmaPolicy::A;
  using B = typename MmaPolicy::B;
  using Gather = RowGather<A, MmaPolicy::threads, 1>;
  constexpr int tap_pieces = A::pieces / Taps;
  constexpr int index_pieces = sizeof(GatherIndices) / piece_bytes;
  extern __shared__ __align__(1024) char tiled_memory[];
  auto& memory = *reinterpret_cast<Memory*>(tiled_memory);

  const ImplicitGemmParams::Work work = params.work_of_block(first_tile);
  const char* weights = params.weights_of(work.group, work.column, PackedTile::bytes);
  const auto* gather_indices =
      reinterpret_cast<const char*>(params.tiles.gather_indices_of(work.tile));
  const int own_tap = Gather::piece() / tap_pieces;
  const auto fetch_indices = [&](int step, int slots) {
    const int pieces = min(slots - step * Taps, Taps) * index_pieces;
    const uint32_t to = shared_address(memory.gather_indices[step % Memory::ring]);
    const char* from = gather_indices + step * Taps * int{sizeof(GatherIndices)};
#pragma unroll
    for (int first = 0; first < Taps * index_pieces; first += MmaPolicy::threads) {
      const int piece = first + thread_id();
      if (piece < pieces) cp_async(to + piece * piece_bytes, from + piece * piece_bytes);
    }
  };

  pdl_wait();
  // The first gather indices are fetched before their count is known, which saves a trip to memory.
#pragma unroll
  for (int step = 0; step < Memory::ahead; ++step) fetch_indices(step, params.tiles.taps);
  cp_async_commit();
  const int count = params.tiles.counts[work.tile];
  const int32_t row = params.tiles.order[work.tile * tile_rows + thread_id()];
  cp_async_wait<0>();
  __syncthreads();

  const auto start = [&](int step) {
    if (step * Taps < count) {
      const GatherIndices& indices = memory.gather_indices[step % Memory::ring][own_tap];
      const uint32_t stage = shared_address(memory.stages[step % MmaPolicy::stages]);
      const bool has_tap = step * Taps + own_tap < count;
      Gather::start(stage, params.input, work.group, -own_tap * tap_pieces * piece_bytes,
                    [&](int place) { return has_tap ? indices.inputs[place] : -1; });
      const char* matrix = row_at(weights, indices.tap, PackedTile::bytes);
#pragma unroll
      for (int first = 0; first < B::rows; first += Gather::rows_at_once) {
        const int line = first + Gather::first_row();
        const uint32_t to = stage + A::bytes + B::offset(line, Gather::piece());
        if (has_tap) {
          cp_async_cached<piece_bytes>(
              to, matrix + PackedTile::offset(line, Gather::piece() % tap_pieces));
        } else {
          cp_async(to, weights, false);
        }
      }
      fetch_indices(step + Memory::ahead, count);
    }
    cp_async_commit();
  };
#pragma unroll 1
  for (int step = 0; step < Memory::ahead; ++step) start(step);

  MmaPolicy policy;
#pragma unroll 1
  for (int step = 0; step * Taps < count; ++step) {
    uint32_t slices = 0;
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) {
      if (step * Taps + tap < count)
        slices |= memory.gather_indices[step % Memory::ring][tap].slices;
    }
    cp_async_wait<Memory::ahead - 1>();
    __syncthreads();
    start(step + Memory::ahead);
    policy.multiply(memory.stages[step % MmaPolicy::stages], slices);
  }
#pragma unroll
  for (int band = 0; band < MmaPolicy::bands; ++band) {
    write_rows<typename MmaPolicy::T>(
        params, policy.sums[band],
        {__shfl_sync(all_lanes, row, MmaPolicy::row_of(band, 0) % warp_size),
         __shfl_sync(all_lanes, row, MmaPolicy::row_of(band, 1) % warp_size)},
        work.group, work.column * MmaPolicy::n, GlobalResiduals<typename MmaPolicy::T>{params});
  }
}

/// Launches steps of `Taps` taps and `RowBytes` of each.
template <int Taps, int RowBytes, int Stages, int Blocks>
void launch_short_rows(const Operation& op, const PackedGemm& product) {
  const ImplicitGemmOperands operands(op, product, PackedTile::rows, PackedTile::panel_width);
  visit_half_type(product.dtype, [&]<class T>(T) {
    using Policy = MmaSyncPolicy<ImplicitGemmTiling<T, 32, Taps * RowBytes, 4, 1, Stages, Blocks>>;
    operands.launch_on_tiles(op, short_rows_kernel<Policy, Taps>, Policy::threads,
                             shared_size<ShortRowsShared<Policy, Taps>>());
  });
}

}  // namespace

bool has_short_rows(const PackedGemm& product) {
  return size_of(product.dtype) == 2 && product.layout.width == PackedTile::rows &&
         product.channels.in <= 16;
}

void multiply_short_rows(const Operation& op, const PackedGemm& product) {
  if (product.channels.in <= 8) {
    launch_short_rows<4, 16, 2, 8>(op, product);
  } else {
    launch_short_rows<2, 32, 3, 6>(op, product);
  }
}

}  // namespace plait::detail::conv::cuda
