// The constants that decide the speed of sparse products and conversions.
//
// Those that divide a product's work also fix the order of its sums, so changing one may change the
// last bits of a result.
#pragma once

#include <cstdint>

namespace plait::detail::sparse_ops {

// Which formats a product reads in place. A thread sums a whole row of diagonals, or a whole line
// of a block. Beyond these limits, the entries are spread more evenly as CSR.

/// The diagonals that are read in place even if the matrix has fewer rows than that.
inline constexpr std::int64_t few_diagonals = 1024;
/// The columns of the widest block that is read in place.
inline constexpr std::int64_t max_block_width = 256;
/// The most columns of b for which the CPU multiplies CSC in place. With more, sorting the entries
/// costs less than scattering into copies of c.
inline constexpr std::int64_t max_scattered_columns = 8;

namespace cpu {

/// The most tasks in a CSR or BSR product.
inline constexpr std::int64_t max_tasks = 256;
/// The fewest multiplications, and the fewest steps of the merge path, in one task.
inline constexpr std::int64_t min_task_terms = 32768;
inline constexpr std::int64_t min_task_steps = 64;
/// The most copies of c that a CSC product scatters into.
inline constexpr std::int64_t max_scattered_parts = 16;
/// The bytes of a row of c that SpMM sums at once, in registers.
inline constexpr int panel_bytes = 256;
/// How many entries ahead SpMM prefetches the rows of b.
inline constexpr int prefetch_entries = 12;

}  // namespace cpu

namespace cuda {

/// The threads in a block of a product kernel. This and the next constant were measured on an H100,
/// with the matrices of bench/workloads.
inline constexpr int product_threads = 128;
/// The entries in a tile of CSR times a vector or a few columns.
inline constexpr std::int64_t min_tile_entries = 256;

/// The fewest entries for which a planned SpMV considers sections.
inline constexpr int min_sectioned_entries = 1 << 22;
/// The number of samples that decide whether columns are scattered, and the entries in each.
inline constexpr int column_samples = 64;
inline constexpr int sample_entries = 1024;
/// The threads of the block that owns a section.
inline constexpr int section_threads = 1024;
/// The most bytes of shared memory for a section. The loads in flight need the rest of an H100's
/// shared memory as a cache.
inline constexpr int max_section_bytes = 195 << 10;

/// The columns of a row that one warp owns, in CSR to dense.
inline constexpr int dense_warp_columns = 2048;
/// The bytes that such a warp clears at a time. The pieces of all resident warps must fit the L2
/// cache together.
inline constexpr int dense_piece_bytes = 2048;
/// The most bytes of shared memory for a tile of rows, in CSR to DIA.
inline constexpr int dia_tile_bytes = 40 * 1024;

}  // namespace cuda
}  // namespace plait::detail::sparse_ops
