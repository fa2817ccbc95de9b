// The shared memory of the warp-specialized implicit GEMM, through which its warps and the blocks
// of a cluster meet. warp_specialized.cuh describes the kernel.
#pragma once

#include "conv/cuda/implicit_gemm_params.cuh"
#include "primitives/cuda/ptx/cluster.cuh"
#include "primitives/cuda/ptx/pipeline.cuh"

namespace plait::detail::conv::cuda {

inline constexpr int warpgroup_warps = 4;
inline constexpr int consumers = 2;
/// A band is the rows of one wgmma.
inline constexpr int band_rows = 64;
inline constexpr int tile_bands = tile_rows / band_rows;

/// One entry of a block's schedule: a tap to multiply, or an order to write. A side is one of the
/// block's tiles.
template <int Sides>
struct alignas(16) Step {
  /// Orders that stand in place of a tap. The gather indices then hold the tiles' output rows.
  enum : int8_t { write = -1, write_and_end = -2 };

  GatherIndices gather_indices[Sides];
  /// The first chunk of the weights. An order to write has those of the shortcut, or null.
  const char* weights;
  int tap;
  int group;
  int column;
  bool has[Sides];

  // The shuffle and the vote tell the compiler that every lane of a warp gets the same answer.
  __device__ __forceinline__ int common_tap() const { return __shfl_sync(all_lanes, tap, 0); }
  __device__ __forceinline__ bool has_inputs(int band) const {
    const uint32_t slices = gather_indices[band / tile_bands].slices >> band % tile_bands * 4;
    return __any_sync(all_lanes, has[band / tile_bands] && (slices & 15U) != 0) != 0;
  }
  /// The inputs, or the output rows, from one of the block's rows on.
  __device__ __forceinline__ const int32_t* rows_from(int row) const {
    return gather_indices[row / tile_rows].inputs + row % tile_rows;
  }
};

/// Hands a step back to the scheduler. Every lane arrives, so that a race detector sees each one's
/// reads end.
template <class State>
__device__ __forceinline__ void release_by_lane(State& steps) {
  steps.emptied().arrive();
  steps.advance();
}

/// A block's shared memory, for `Width` output channels and `ChunkBytes` of input channels in a
/// stage.
template <Division How, int Width, int ChunkBytes>
struct WarpSpecializedShared {
  static constexpr int width = Width;
  static constexpr int chunk_bytes = ChunkBytes;
  static constexpr bool multicasts = How == Division::by_tile;
  static constexpr bool splits_taps = How == Division::by_tap;
  /// The blocks in a cluster, the tiles in its unit of work, and the tiles in each block.
  static constexpr int blocks = How == Division::none ? 1 : 2;
  static constexpr int unit_tiles = splits_taps ? 1 : 2;
  static constexpr int sides = How == Division::none ? 2 : 1;
  static constexpr int bands = sides * tile_bands;
  static constexpr int consumer_bands = bands / consumers;
  /// The warps that gather rows. ptxas wants a wgmma's sums to fit the registers that every thread
  /// starts with, which leaves the widest block only three warpgroups.
  static constexpr int gatherers = Width > 128 ? 2 : warpgroup_warps;
  /// Whether consumers take registers from the other warpgroups (setmaxnreg), which must be whole.
  static constexpr bool trades_registers = consumer_bands > 1 && Width > 64;
  static constexpr int threads =
      (consumers * warpgroup_warps + gatherers + (trades_registers ? 4 : 2)) * warp_size;
  /// The stages that a residual takes. It follows the last tap through the pipeline.
  static constexpr int residual_stages = ceil_div(2 * Width, ChunkBytes);

  using Entry = Step<sides>;
  using Band = Swizzled<band_rows, ChunkBytes>;
  using WeightTile = Swizzled<Width, ChunkBytes>;
  struct Stage {
    char rows[bands][Band::bytes];
    char weight_tile[WeightTile::bytes];
  };
  /// The other block's sums of the band that this one writes.
  struct Inbox {
    Pack<float> sums[splits_taps ? Width / 8 : 1][splits_taps ? warpgroup_warps * warp_size : 1];
  };

  static constexpr int step_count = 12;
  static constexpr int stage_count =
      (hopper_shared_bytes - step_count * sizeof(Entry) - sizeof(Inbox) - 1024) / sizeof(Stage);
  static_assert(residual_stages <= stage_count);

  Pipeline<Stage, stage_count> stages;
  Pipeline<Entry, step_count> steps;
  Pipeline<Inbox, 1> inbox;
  /// The first block takes the cluster's tickets, and passes them on.
  Pipeline<uint32_t, 1> ticket;

  __device__ void initialise() {
    constexpr int consumer_warps = consumers * warpgroup_warps;
    stages.initialise(gatherers * warp_size + 1, (multicasts ? blocks : 1) * consumer_warps);
    steps.initialise(1, (gatherers + 1 + consumer_warps) * warp_size);
    inbox.initialise(1, warpgroup_warps);
    ticket.initialise(1, 1);
  }

  /// This block's place in its cluster.
  __device__ static int rank() { return static_cast<int>(blockIdx.x % blocks); }

  /// Whether this block writes a band's rows, if it has them.
  __device__ static bool writes(int band) { return !splits_taps || band == rank(); }

  /// The bytes of a row's last chunk that are gathered and multiplied: 64 or 96, if they hold the
  /// rest of the row. That takes a tenth off 48 channels, and a fifth off 32 by 64.
  __device__ static int last_chunk_bytes(const ImplicitGemmParams& params) {
    if (ChunkBytes < 128 || Width > 96) return ChunkBytes;
    const int rest = params.input.group_bytes - (params.layout.chunks - 1) * ChunkBytes;
    return rest <= 64 ? 64 : (rest <= 96 ? 96 : 128);
  }

  /// After its last tap, a block gathers its own rows of any residual or shortcut, in so many
  /// chunks.
  __device__ static int own_chunks(const ImplicitGemmParams& params) {
    if (params.epilogue.residual != nullptr) return residual_stages;
    return ceil_div(2 * params.shortcut.channels, ChunkBytes);
  }
};

}  // namespace plait::detail::conv::cuda
