// Plans the GPU's SpMV and SpMM by rows: builds the RowMap, with a thread for each row.
#include "primitives/cuda/warp.cuh"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/kernels.hpp"
#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

constexpr int word_entries = RowMap::word_entries;

/// Returns the entries in a tile, a multiple of 32. It grows with the part of c that a row covers,
/// so that the parts of long rows never take more than two elements for each stored value.
int64_t tile_entries(const Product& product, const BlockRows& rows) {
  const int64_t terms = clamp<int64_t>(product.columns, min_tile_entries, int64_t{1} << 30);
  return 32 * ceil_div(terms, 32 * rows.width);
}

/// Marks the words that begin in each row. The whole warp helps with a row that has many.
/// `map.ends` and `*has_empty_rows` start at 0, or are null.
__global__ void mark_rows_kernel(BlockRows rows, RowMap map, uint32_t* has_empty_rows) {
  constexpr int few = 4;
  pdl_launch_dependents();
  const int64_t row = global_thread();
  const int64_t begin = rows.pos[min(row, rows.count)];
  const int64_t end = rows.pos[min(row + 1, rows.count)];
  const int64_t first = RowMap::words_for(begin);
  const int64_t limit = RowMap::words_for(end);
  for (int64_t word = first; word < min(limit, first + few); ++word) map.first_rows.set(word, row);
  for (unsigned left = __ballot_sync(all_lanes, limit - first > few); left != 0; left &= left - 1) {
    const int lane = __ffs(static_cast<int>(left)) - 1;
    const int64_t stop = __shfl_sync(all_lanes, limit, lane);
    for (int64_t word = __shfl_sync(all_lanes, first, lane) + few + lane_id(); word < stop;
         word += warp_size) {
      map.first_rows.set(word, row - lane_id() + lane);
    }
  }
  if (map.ends == nullptr) return;

  const unsigned empty = __ballot_sync(all_lanes, row < rows.count && begin == end);
  if (lane_id() == 0 && row < rows.count) map.empty[row / word_entries] = empty;
  if (begin < end) atomicOr(map.ends + (end - 1) / word_entries, 1U << (end - 1) % word_entries);
  if (__syncthreads_or(static_cast<int>(empty != 0)) != 0 && thread_id() == 0) *has_empty_rows = 1;
}

/// Fills `map.listed`, which is needed only if there are empty rows.
__global__ void list_rows_kernel(BlockRows rows, RowMap map, const uint32_t* has_empty_rows) {
  pdl_wait();
  const int64_t row = global_thread();
  if (*has_empty_rows == 0 || row >= rows.count || rows.pos[row] == rows.pos[row + 1]) return;
  const int64_t last = rows.pos[row + 1] - 1;
  const int64_t word = last / word_entries;
  const int64_t first = map.row_at(last);  // the same before and after a neighbour complements it
  const int64_t place = first + __popc(map.ends[word] & ((1U << last % word_entries) - 1));
  map.listed.set(place, row);
  if (place != row) map.first_rows.set(word, ~first);
}

}  // namespace

RowPlan plan_rows(const Operation& op, const Product& product, const BlockRows& rows) {
  const bool is_vector = is_spmv(product, rows);
  const bool wide = rows.count > INT32_MAX;
  RowPlan plan;
  plan.tile = tile_entries(product, rows);
  if (!is_vector && rows.entries <= plan.tile) return plan;  // no row is long
  const int64_t tiles = ceil_div(rows.entries, plan.tile);
  const int64_t words = tiles * plan.tile / word_entries;

  const int64_t part_bytes = tiles * rows.height * product.columns * size_of(product.dtype);
  const int64_t index_bytes = wide ? 8 : 4;
  const int64_t sizes[] = {part_bytes,
                           part_bytes,
                           words * index_bytes,
                           is_vector ? (words + 1) * 4 : 0,
                           is_vector ? rows.count * index_bytes : 0,
                           is_vector ? RowMap::words_for(rows.count) * 4 : 0};
  int64_t starts[std::size(sizes) + 1] = {};
  for (size_t i = 0; i < std::size(sizes); ++i) {
    starts[i + 1] = starts[i] + ceil_div<int64_t>(sizes[i], 128) * 128;
  }
  plan.memory = op.result(DType::uint8, {starts[std::size(sizes)]});
  const auto piece = [&](int i) -> void* {
    return sizes[i] == 0 ? nullptr : plan.memory.mutable_data<uint8_t>() + starts[i];
  };
  plan.heads = piece(0);
  plan.tails = piece(1);
  plan.map = {.ends = static_cast<uint32_t*>(piece(3)),
              .first_rows = {{piece(2), wide}},
              .listed = {{piece(4), wide}},
              .empty = static_cast<uint32_t*>(piece(5))};

  const Grid grid = grid_for(rows.count, 512);
  uint32_t* has_empty_rows = is_vector ? plan.map.ends + words : nullptr;
  if (is_vector) check(op.name(), cudaMemsetAsync(plan.map.ends, 0, sizes[3], op.stream()));
  launch(op, mark_rows_kernel, grid, rows, plan.map, has_empty_rows);
  if (is_vector) launch_pdl(op, list_rows_kernel, grid, rows, plan.map, has_empty_rows);
  return plan;
}

}  // namespace plait::detail::sparse_ops::cuda
