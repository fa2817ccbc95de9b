// Writes the gather indices of each tile on the GPU. A block owns one tile, and a thread one row.
#include "conv/tiles.hpp"
#include "core/cuda/launch.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::conv::cuda {
namespace {

__global__ void __launch_bounds__(tile_rows)
    gather_indices_kernel(MapView map, RowOrder order, TilesView tiles) {
  constexpr int slices = tile_rows / slice_rows;
  constexpr int batch = 8;  // loads in flight together
  __shared__ uint32_t slice_masks[slices];
  const int64_t tile = blockIdx.x;
  const int64_t place = tile * tile_rows + thread_id();
  const int32_t row = order.row_at(tile, thread_id(), tiles.rows);
  tiles.order[place] = row;
  if (row >= 0) tiles.places[row] = static_cast<int32_t>(place);

  GatherIndices* indices = tiles.gather_indices_of(tile);
  int count = 0;
  for (int word = 0; word < tiles.words(); ++word) {
    const uint32_t mask = row >= 0 ? tiles.masks[word * tiles.rows + row] : 0;
    uint32_t of_slice = mask;
    for (int lane = 1; lane < slice_rows; lane *= 2) {
      of_slice |= __shfl_xor_sync(all_lanes, of_slice, lane);
    }
    __syncthreads();
    if (thread_id() % slice_rows == 0) slice_masks[thread_id() / slice_rows] = of_slice;
    __syncthreads();
    uint32_t present = 0;
    for (const uint32_t taps : slice_masks) present |= taps;

    if (const int tap = word * word_bits + lane_id(); warp_id() == 0 && tap < tiles.taps) {
      const int slot =
          (present >> lane_id() & 1U) != 0 ? count + popcount(present & lanes_below()) : -1;
      tiles.slots[tile * tiles.taps + tap] = slot;
      if (slot >= 0) {
        uint32_t active = 0;
        for (int s = 0; s < slices; ++s) active |= (slice_masks[s] >> lane_id() & 1U) << s;
        indices[slot].tap = tap;
        indices[slot].slices = active;
      }
    }
    while (present != 0) {
      const int filled = min(popcount(present), batch);
      int32_t inputs[batch];
#pragma unroll
      for (int32_t& input : inputs) {
        const uint32_t bit = present & (0 - present) & mask;
        input = -1;
        if (bit != 0) {
          const int tap = word * word_bits + lowest_bit(bit);
          input = static_cast<int32_t>(map.entries[tap * map.rows + row]);
        }
        present &= present - 1;
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (i < filled) indices[count + i].inputs[thread_id()] = inputs[i];
      }
      count += filled;
    }
  }
  if (thread_id() == 0) tiles.counts[tile] = count;
}

}  // namespace

void fill_gather_indices(const Operation& op, const MapView& map, const RowOrder& order,
                         const TilesView& tiles) {
  launch(op, gather_indices_kernel, {tiles.tiles(), tile_rows}, map, order, tiles);
}

}  // namespace plait::detail::conv::cuda
