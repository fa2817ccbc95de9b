// Builds a RowMap, with a thread for each word or each row, however the entries are spread.
#include "primitives/cuda/warp.cuh"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/cuda/tuning.hpp"
#include "sparse/matmul/kernels.hpp"

namespace plait::detail::cuda {
namespace {

constexpr int word_entries = RowMap::word_entries;

__global__ void first_rows_kernel(BlockRows rows, RowMap map, int64_t words) {
  const int64_t word = global_thread();
  if (word >= words) return;
  map.first_rows.set(word, rows.row_of(word * word_entries));
  if (map.ends != nullptr) map.ends[word] = 0;
}

__global__ void ends_kernel(BlockRows rows, RowMap map) {
  const int64_t row = global_thread();
  const bool is_empty = row < rows.count && rows.pos[row] == rows.pos[row + 1];
  const unsigned empty = __ballot_sync(all_lanes, is_empty);
  if (row >= rows.count) return;
  if (lane_id() == 0) map.empty[row / word_entries] = empty;
  const int64_t last = rows.pos[row + 1] - 1;
  if (!is_empty) atomicOr(map.ends + last / word_entries, 1U << last % word_entries);
}

__global__ void listed_kernel(BlockRows rows, RowMap map) {
  const int64_t row = global_thread();
  if (row >= rows.count || rows.pos[row] == rows.pos[row + 1]) return;
  const int64_t last = rows.pos[row + 1] - 1;
  const int64_t word = last / word_entries;
  const int64_t first = map.row_at(last);  // the same before and after a neighbour complements it
  const int64_t place = first + __popc(map.ends[word] & ((1U << last % word_entries) - 1));
  map.listed.set(place, row);
  if (place != row) map.first_rows.set(word, ~first);
}

}  // namespace

RowPlan plan_rows(const Operation& op, const Product& product, const BlockRows& rows) {
  const bool is_vector = is_vector_product(product, rows);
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
                           is_vector ? words * 4 : 0,
                           is_vector ? rows.count * index_bytes : 0,
                           is_vector ? RowMap::words_for(rows.count) * 4 : 0};
  int64_t starts[std::size(sizes) + 1] = {};
  for (size_t i = 0; i < std::size(sizes); ++i) {
    starts[i + 1] = starts[i] + ceil_div<int64_t>(sizes[i], 128) * 128;
  }
  plan.memory = op.scratch(DType::uint8, {starts[std::size(sizes)]});
  const auto piece = [&](int i) -> void* {
    return sizes[i] == 0 ? nullptr : plan.memory.mutable_data<uint8_t>() + starts[i];
  };
  plan.heads = piece(0);
  plan.tails = piece(1);
  plan.map = {.ends = static_cast<uint32_t*>(piece(3)),
              .first_rows = {piece(2), wide},
              .listed = {piece(4), wide},
              .empty = static_cast<uint32_t*>(piece(5))};

  launch(op, first_rows_kernel, grid_for(words, 256), rows, plan.map, words);
  if (is_vector) {
    launch(op, ends_kernel, grid_for(rows.count, 256), rows, plan.map);
    launch(op, listed_kernel, grid_for(rows.count, 256), rows, plan.map);
  }
  return plan;
}

}  // namespace plait::detail::cuda
