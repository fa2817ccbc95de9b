// Operand tiles in shared memory, and the copies that fill them.
#pragma once

#include "conv/cuda/values.cuh"
#include "core/cuda/limits.hpp"
#include "primitives/cuda/ptx/async_copy.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::conv::cuda {

/// [Rows, Bytes], cut into panels at most 128 bytes wide. A row's pieces are permuted as the tensor
/// cores expect, so that a column of pieces spreads over all banks.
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

/// A block's [M, N] sums, its [WarpsM, WarpsN] warps and its ring of operand tiles.
/// A gather product's tiles are [M, Depth] and [N, Depth]; an outer product's are transposed.
template <class Value, bool Outer, int M, int N, int Depth, int WarpsM, int WarpsN, int Stages,
          int Blocks>
struct Tiling {
  using T = Value;
  /// The caller's type. An engine may stage each of its values as several parts of type T: a stage
  /// then holds a tile of A for each part, and after those the tiles of B.
  using Stored = Value;
  static constexpr int parts = 1;
  static constexpr bool outer = Outer;
  static constexpr int m = M;
  static constexpr int n = N;
  static constexpr int depth = Depth;
  static constexpr int warps_m = WarpsM;
  static constexpr int warps_n = WarpsN;
  static constexpr int threads = warp_size * WarpsM * WarpsN;
  static constexpr int stages = Stages;
  /// Blocks meant to share a multiprocessor.
  static constexpr int blocks = Blocks;
  /// The shared memory of the smallest GPU that the engine runs on.
  static constexpr int shared_limit = portable_shared_bytes;
  static constexpr int size = sizeof(T);
  using A = std::conditional_t<Outer, Swizzled<Depth, M * size>, Swizzled<M, Depth * size>>;
  using B = std::conditional_t<Outer, Swizzled<Depth, N * size>, Swizzled<N, Depth * size>>;
  static constexpr int stage_bytes = A::bytes + B::bytes;

  /// What an engine does with a stage before the copies of a later one are started.
  __device__ void begin_step(const char*) {}
};

template <class T, int N, int DepthBytes, int WarpsM, int WarpsN, int Stages, int Blocks>
using ImplicitGemmTiling =
    Tiling<T, false, tile_rows, N, DepthBytes / sizeof(T), WarpsM, WarpsN, Stages, Blocks>;
template <class T, int M, int N, int Depth, int WarpsM, int WarpsN, int Stages, int Blocks>
using WgradTiling = Tiling<T, true, M, N, Depth, WarpsM, WarpsN, Stages, Blocks>;

/// Rows of [groups, parts, width] values, of which each `width` start on a piece and end on one.
struct AlignedRows {
  const char* data;
  int row_bytes;
  int group_bytes;
};

/// One instruction, where the compiler's own address takes seven.
__device__ __forceinline__ const char* row_at(const char* first, int32_t row, int32_t row_bytes) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(first) : "r"(row), "r"(row_bytes));
  return first;
}

/// A thread's part in gathering `Parts` Tiles: one column of pieces, in every few rows.
template <class Tile, int Threads, int Parts>
struct RowGather {
  static constexpr int rows_at_once = Threads / Tile::pieces;
  static constexpr int count = Tile::rows / rows_at_once;
  static_assert(rows_at_once % 8 == 0 && Tile::rows % rows_at_once == 0);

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

  /// Row r comes from row source_of(r), or is 0 if that is negative. So is what lies past the
  /// group.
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
    const uint32_t to = tile + Tile::offset(first_row(), piece());
#pragma unroll
    for (int i = 0; i < count; ++i) {
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        cp_async(to + part * Tile::bytes + i * rows_at_once * Tile::panel_width,
                 row_at(column, sources[i], rows.row_bytes) + part * rows.group_bytes,
                 sources[i] >= 0 && byte < rows.group_bytes);
      }
    }
  }
};

}  // namespace plait::detail::conv::cuda
