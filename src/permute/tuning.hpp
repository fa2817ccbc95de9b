// The constants that decide a permutation's speed. None of them changes a result.
//
// TileCosts, in tile.hpp, explains each term of the cost models. An overhead is given as the bytes
// that a plain copy moves in the same time.
#pragma once

#include "permute/cpu/kernels.hpp"
#include "permute/cuda/indexing.hpp"
#include "permute/tile.hpp"

namespace plait::detail::permutation {

// The CPU.

/// The cost model of a tile on the CPU.
inline constexpr TileCosts cpu_tile_costs{.max_bytes = 256 << 10,
                                          .max_runs = 8192,
                                          .per_tile = 1000,
                                          .per_tile_byte = 0,
                                          .per_read = 128,
                                          .per_write = 128,
                                          .per_split_read = 64,
                                          .per_split_write = 256,
                                          .line_bytes = cache_line};
/// The same with a beta. The cache then holds two tiles of the input and two of the output.
inline constexpr TileCosts cpu_accumulation_costs{.max_bytes = 64 << 10,
                                                  .max_runs = 8192,
                                                  .per_tile = 1000,
                                                  .per_tile_byte = 0,
                                                  .per_read = 128,
                                                  .per_write = 128,
                                                  .per_split_read = 64,
                                                  .per_split_write = 64,
                                                  .line_bytes = cache_line};
/// The elements at which a side of one transpose stops growing. More would only lengthen the
/// tables.
inline constexpr int cpu_transpose_span = 256;
/// The most elements in one gather.
inline constexpr int cpu_max_gather_length = 1024;
/// The bytes of the smallest result that bypasses the cache. A smaller one is better left in the
/// cache for its reader.
inline constexpr int64_t cpu_min_streamed_bytes = 8 << 20;
/// The tasks for each thread. They are few, since the first tile of each is not prefetched.
inline constexpr int64_t cpu_tasks_per_thread = 8;

// The GPU's tiled transpose. The constants are fitted to timings of random tiles on an H100.
//
// Small tiles do best, since the blocks that run together then touch few DRAM pages. Aligned output
// runs may be short, for the L2 cache joins them; unaligned ones cost a partial sector at each end.

/// The most elements that go to the direct copy for being too few to tile.
inline constexpr int64_t max_direct_elements = 1024;
/// The bytes of the largest tile, and the most runs that it should have on either side.
inline constexpr int64_t gpu_max_tile_bytes = 32 << 10;
inline constexpr int64_t gpu_max_tile_runs = 1024;
/// The alignment, in bytes, below which a run costs more.
inline constexpr int gpu_line_bytes = 64;

/// The cost model for an output that cannot be written in aligned 16-byte stores.
inline constexpr TileCosts gpu_costs_unaligned{.max_bytes = gpu_max_tile_bytes,
                                               .max_runs = gpu_max_tile_runs,
                                               .per_tile = 300,
                                               .per_tile_byte = 4e-6,
                                               .per_read = 6,
                                               .per_write = 40,
                                               .per_split_read = 8,
                                               .per_split_write = 120,
                                               .line_bytes = gpu_line_bytes,
                                               .per_partial_write = 0,
                                               .sector_bytes = sector};
/// The cost model for aligned elements of 1 byte.
inline constexpr TileCosts gpu_costs_1_byte{.max_bytes = gpu_max_tile_bytes,
                                            .max_runs = gpu_max_tile_runs,
                                            .per_tile = 125,
                                            .per_tile_byte = 8.6e-6,
                                            .per_read = 27,
                                            .per_write = 2,
                                            .per_split_read = 20,
                                            .per_split_write = 20,
                                            .line_bytes = gpu_line_bytes,
                                            .per_partial_write = 20,
                                            .sector_bytes = sector};
/// The cost model for aligned elements of 2 bytes.
inline constexpr TileCosts gpu_costs_2_bytes{.max_bytes = gpu_max_tile_bytes,
                                             .max_runs = gpu_max_tile_runs,
                                             .per_tile = 180,
                                             .per_tile_byte = 6.6e-6,
                                             .per_read = 46,
                                             .per_write = 3.7,
                                             .per_split_read = 66,
                                             .per_split_write = 98,
                                             .line_bytes = gpu_line_bytes,
                                             .per_partial_write = 0,
                                             .sector_bytes = sector};
/// The cost model for aligned elements of 4 or 8 bytes.
inline constexpr TileCosts gpu_costs_4_or_8_bytes{.max_bytes = gpu_max_tile_bytes,
                                                  .max_runs = gpu_max_tile_runs,
                                                  .per_tile = 200,
                                                  .per_tile_byte = 5.3e-6,
                                                  .per_read = 24,
                                                  .per_write = 1.5,
                                                  .per_split_read = 25,
                                                  .per_split_write = 40,
                                                  .line_bytes = gpu_line_bytes,
                                                  .per_partial_write = 0,
                                                  .sector_bytes = sector};
/// The cost model for aligned elements of 16 bytes.
inline constexpr TileCosts gpu_costs_16_bytes{.max_bytes = gpu_max_tile_bytes,
                                              .max_runs = gpu_max_tile_runs,
                                              .per_tile = 155,
                                              .per_tile_byte = 2e-6,
                                              .per_read = 6.5,
                                              .per_write = 3.3,
                                              .per_split_read = 42,
                                              .per_split_write = 24,
                                              .line_bytes = gpu_line_bytes,
                                              .per_partial_write = 0,
                                              .sector_bytes = sector};

/// Consecutive blocks take tiles that extend the input's runs to this many bytes.
inline constexpr TileOrder gpu_tile_order{.write_bytes = 0, .read_bytes = 1024};
/// A tile under this many bytes is small. The second limit is for elements of 1 byte.
inline constexpr int small_tile_bytes = 6000;
inline constexpr int small_tile_bytes_1_byte = 10000;
/// The threads of a block that owns a small tile.
inline constexpr int small_tile_threads = 128;
/// The elements in the shortest row that an output run is cut into.
inline constexpr int output_row_length = 512;
/// The same in bytes, with 16-byte stores, for elements under 4 bytes and for the others.
inline constexpr int narrow_vector_row_bytes = 128;
inline constexpr int wide_vector_row_bytes = 256;
/// The most bytes of tiles in flight on a multiprocessor. With more, DRAM is about 1% slower.
inline constexpr int max_resident_bytes = 52 << 10;
/// The blocks that may share a multiprocessor even if they pass that limit.
inline constexpr int min_resident_blocks = 4;

// The GPU's unaligned transpose, fitted in the same way. Narrow elements are those under 4 bytes.
// They are limited more by instructions than wide ones are, and less by partial sectors.

/// The cost model of an unaligned tile.
struct UnalignedCosts {
  /// The time to load an element again where tiles overlap, as a share of the time to copy it.
  double per_reload;
  /// The overhead of a tile, in bytes, and the share of time that each byte of its size adds.
  double per_tile;
  double per_tile_byte;
  /// The overheads, in bytes, of an input run and of an output run.
  double per_read;
  double per_write;
  /// The overhead, in bytes, of the partial sectors at the ends of an unbroken stretch of output.
  double per_partial_write;
  /// For narrow elements, the shares of time that are added by rings of twice the rows' bytes, and
  /// by each further store that a word takes.
  double per_idle_ring = 0;
  double per_store = 0;
};
inline constexpr UnalignedCosts unaligned_costs_1_byte{.per_reload = 0.32,
                                                       .per_tile = 980,
                                                       .per_tile_byte = 6.2e-6,
                                                       .per_read = 8.3,
                                                       .per_write = 0,
                                                       .per_partial_write = 43,
                                                       .per_idle_ring = 0.069,
                                                       .per_store = 0.042};
inline constexpr UnalignedCosts unaligned_costs_2_bytes{.per_reload = 0.26,
                                                        .per_tile = 360,
                                                        .per_tile_byte = 3.8e-6,
                                                        .per_read = 7.7,
                                                        .per_write = 1.1,
                                                        .per_partial_write = 35,
                                                        .per_idle_ring = 0.034,
                                                        .per_store = 0.065};
inline constexpr UnalignedCosts unaligned_wide_costs{.per_reload = 0.19,
                                                     .per_tile = 480,
                                                     .per_tile_byte = 6.1e-6,
                                                     .per_read = 7.8,
                                                     .per_write = 0,
                                                     .per_partial_write = 16};

/// The bytes of the largest tile, for narrow elements and for wide ones.
inline constexpr int narrow_tile_bytes = 24 << 10;
inline constexpr int wide_tile_bytes = 12 << 10;
/// Up to these bytes, a tile gets `small_tile_threads`.
inline constexpr int small_narrow_tile_bytes = 13000;
inline constexpr int small_wide_tile_bytes = 7000;
/// The bytes of the longest input row. That of narrow elements fits a ring of 512.
inline constexpr int narrow_row_bytes = 496;
inline constexpr int wide_row_bytes = 512;
/// The most tiles across a strip. The lines at a strip's edges are read twice.
inline constexpr int unaligned_strip_width = 8;
/// The estimated time from which an aligned tile whose output runs begin within sectors gives way
/// to an unaligned one, which writes whole sectors.
inline constexpr double split_sectors_cost = 1.35;
/// The estimated time, where a copy takes 1, from which the tiled transpose is used instead.
inline constexpr double unaligned_max_cost = 2;
/// What an input row costs beyond its own bytes: its entry in a table, and the sectors that it
/// shares.
inline constexpr double row_overhead_bytes = 64;
/// The elements at which the search stops adding axes to a run. Longer runs gain nothing.
inline constexpr int64_t unaligned_max_run = 1 << 16;

// The GPU's axpby kernels, fitted by a search over these constants with float32 on an H100. They
// read the output too, so its runs should be whole lines, and tiles of about 8 kB do best. With the
// constants above, the median of ttc57 is 8 points lower, and unaligned matrices are 15 lower.

inline constexpr TileCosts gpu_axpby_costs{.max_bytes = gpu_max_tile_bytes,
                                           .max_runs = gpu_max_tile_runs,
                                           .per_tile = 50,
                                           .per_tile_byte = 1e-5,
                                           .per_read = 12,
                                           .per_write = 12,
                                           .per_split_read = 25,
                                           .per_split_write = 40,
                                           .line_bytes = l2_line,
                                           .per_partial_write = 0,
                                           .sector_bytes = sector};
inline constexpr TileOrder axpby_tile_order{.write_bytes = 4096, .read_bytes = 4096};
inline constexpr int axpby_small_tile_bytes = 10000;
inline constexpr UnalignedCosts unaligned_axpby_costs{.per_reload = 0.8,
                                                      .per_tile = 600,
                                                      .per_tile_byte = 0,
                                                      .per_read = 4,
                                                      .per_write = 8,
                                                      .per_partial_write = 80};
/// The bytes of the largest unaligned tile, for a narrow input and for a wide one.
inline constexpr int narrow_axpby_tile_bytes = 20 << 10;
inline constexpr int wide_axpby_tile_bytes = 16 << 10;
/// If both types are wide, tiles are walked along the whole input. Narrow strips gain under 1% on
/// random shapes, and lose as much on reversed axes.
inline constexpr int wide_axpby_strip_width = INT32_MAX;

}  // namespace plait::detail::permutation
