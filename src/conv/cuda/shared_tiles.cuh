// Swizzled operand tiles in shared memory, the shape of a block's work, and the cp.async gather
// that fills the tiles. A piece is the 16 bytes that one copy moves.
#pragma once

#include "conv/problem.hpp"
#include "core/cuda/limits.hpp"
#include "primitives/cuda/pack.cuh"
#include "primitives/cuda/ptx/async_copy.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::conv::cuda {

/// The layout of a [Rows, Bytes] tile, cut into panels at most 128 bytes wide. A row's pieces are
/// swizzled as the tensor cores expect, so that a column of pieces spreads over all banks.
template <int Rows, int Bytes>
struct Swizzled {
  static constexpr int rows = Rows;
  static constexpr int pieces = Bytes / piece_bytes;
  static constexpr int bytes = Rows * Bytes;
  static constexpr int panel_width = Bytes < 128 ? Bytes : 128;
  static constexpr int panel_bytes = Rows * panel_width;

  PLAIT_INLINE static constexpr uint32_t offset(uint32_t row, uint32_t piece) {
    constexpr uint32_t across = panel_width / piece_bytes;
    const uint32_t twist = row / (8 / across) % across;
    return piece / across * panel_bytes + row * panel_width +
           (piece % across ^ twist) * piece_bytes;
  }
};

/// The shape of a block's work: [M, N] sums, [WarpsM, WarpsN] warps, and `Stages` buffers for
/// operand tiles that are `Depth` values deep. The implicit GEMM's tiles are [M, Depth] and [N,
/// Depth], and wgrad's are `Transposed`.
template <class Value, bool Transposed, int M, int N, int Depth, int WarpsM, int WarpsN, int Stages,
          int Blocks>
struct Tiling {
  using T = Value;
  /// The caller's type. A policy may stage each of its values as several parts of type T. A stage
  /// then holds a tile of A for each part, and after those the tiles of B.
  using Stored = Value;
  static constexpr int parts = 1;
  static constexpr bool transposed = Transposed;
  static constexpr int m = M;
  static constexpr int n = N;
  static constexpr int depth = Depth;
  static constexpr int warps_m = WarpsM;
  static constexpr int warps_n = WarpsN;
  static constexpr int threads = warp_size * WarpsM * WarpsN;
  static constexpr int stages = Stages;
  /// How many blocks are meant to share a multiprocessor.
  static constexpr int blocks = Blocks;
  /// The shared memory of the smallest GPU that the policy runs on, in bytes.
  static constexpr int shared_limit = portable_shared_bytes;
  static constexpr int size = sizeof(T);
  using A = std::conditional_t<Transposed, Swizzled<Depth, M * size>, Swizzled<M, Depth * size>>;
  using B = std::conditional_t<Transposed, Swizzled<Depth, N * size>, Swizzled<N, Depth * size>>;
  static constexpr int stage_bytes = A::bytes + B::bytes;

  /// A hook for what a policy does with a stage before the copies of a later one are started.
  __device__ void begin_step(const char*) {}
};

/// The tiling of an implicit GEMM: tile_rows by N output channels, with DepthBytes of input
/// channels in a step.
template <class T, int N, int DepthBytes, int WarpsM, int WarpsN, int Stages, int Blocks>
using ImplicitGemmTiling =
    Tiling<T, false, tile_rows, N, DepthBytes / sizeof(T), WarpsM, WarpsN, Stages, Blocks>;
/// The tiling of a weight gradient: M input by N output channels, with Depth hits in a step.
template <class T, int M, int N, int Depth, int WarpsM, int WarpsN, int Stages, int Blocks>
using WgradTiling = Tiling<T, true, M, N, Depth, WarpsM, WarpsN, Stages, Blocks>;

/// Rows of [groups, parts, width] values, in which each run of `width` values is whole pieces.
struct AlignedRows {
  const char* data;
  int row_bytes;
  int group_bytes;
};

/// Returns a row's address in one instruction, where the compiler's own code takes seven.
__device__ __forceinline__ const char* row_at(const char* first, int32_t row, int32_t row_bytes) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(first) : "r"(row), "r"(row_bytes));
  return first;
}

/// A thread's share of gathering rows into `Parts` tiles: one column of pieces, in every few rows.
template <class Tile, int Threads, int Parts>
struct RowGather {
  static constexpr int rows_at_once = Threads / Tile::pieces;
  static constexpr int count = Tile::rows / rows_at_once;
  static_assert(rows_at_once % 4 == 0 && Tile::rows % rows_at_once == 0);

  __device__ static int first_row() {
    return static_cast<int>(threadIdx.x % Threads / Tile::pieces);
  }
  __device__ static int piece() { return static_cast<int>(threadIdx.x % Tile::pieces); }

  template <class SourceOf>
  __device__ __forceinline__ static void find(int32_t (&sources)[count],
                                              const SourceOf& source_of) {
#pragma unroll
    for (int i = 0; i < count; ++i) sources[i] = source_of(first_row() + i * rows_at_once);
  }

  /// Starts the copies. Row r of the tile comes from row source_of(r). It is zeros if that is
  /// negative, and so are the bytes past the end of the group.
  template <class SourceOf>
  __device__ __forceinline__ static void start(uint32_t tile, const AlignedRows& rows, int group,
                                               int first_byte, const SourceOf& source_of) {
    int32_t sources[count];
    find(sources, source_of);
    copy(tile, rows, group, first_byte, sources);
  }

  __device__ __forceinline__ static void copy(uint32_t tile, const AlignedRows& rows, int group,
                                              int first_byte, const int32_t (&sources)[count]) {
    const int byte = first_byte + piece() * piece_bytes;
    const char* column = rows.data + (group * Parts * rows.group_bytes + byte);
#pragma unroll
    for (int i = 0; i < count; ++i) {
      // The swizzle repeats after eight rows.
      const int row = i * rows_at_once;
      const uint32_t to = tile + Tile::offset(first_row() + row % 8, piece());
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        cp_async(to + part * Tile::bytes + row / 8 * 8 * Tile::panel_width,
                 row_at(column, sources[i], rows.row_bytes) + part * rows.group_bytes,
                 sources[i] >= 0 && byte < rows.group_bytes);
      }
    }
  }
};

}  // namespace plait::detail::conv::cuda
