// Orders the tiles, and writes their gather indices, on the GPU.
#include <algorithm>

#include "conv/tiles.hpp"
#include "primitives/cuda/jobs.cuh"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::conv::cuda {
namespace {

/// A counting sort. A block owns one map, and a thread one key.
__global__ void __launch_bounds__(schedule_keys)
    sort_pairs_kernel(const __grid_constant__ Jobs<PairSort> jobs) {
  __shared__ int places[schedule_keys];
  __shared__ int totals[schedule_keys / warp_size];
  const auto [keys, count, schedule] = jobs.jobs[blockIdx.x];
  places[thread_id()] = 0;
  __syncthreads();
  for (int pair = thread_id(); pair < count; pair += schedule_keys)
    atomicAdd(places + keys[pair], 1);
  __syncthreads();
  places[thread_id()] = block_exclusive_sum(places[thread_id()], totals);
  __syncthreads();
  for (int pair = thread_id(); pair < count; pair += schedule_keys) {
    schedule[atomicAdd(places + keys[pair], 1)] = pair;
  }
}

/// A block owns one tile, and a thread one row. With `HasEll`, some maps are in ELL form. A thread
/// then spreads its list over a column of shared memory.
template <bool HasEll>
__global__ void __launch_bounds__(tile_rows)
    gather_indices_kernel(const __grid_constant__ Jobs<OrderedJob> jobs) {
  constexpr int slices = tile_rows / slice_rows;
  constexpr int batch = 8;  // loads in flight together
  __shared__ uint32_t slice_masks[slices];
  __shared__ int32_t sources[HasEll ? EllMap::max_taps : 1][tile_rows];
  const int number = jobs.number();
  const MapView map = jobs.jobs[number].map;
  const TilesView tiles = jobs.jobs[number].tiles;
  const int64_t tile = jobs.block_in(number);
  const int64_t place = tile * tile_rows + thread_id();
  const int32_t row = jobs.jobs[number].order.row_at(tile, thread_id(), tiles.rows);
  tiles.order[place] = row;
  if (row >= 0 && tiles.places != nullptr) tiles.places[row] = static_cast<int32_t>(place);

  GatherIndices* indices = tiles.gather_indices_of(tile);
  int count = 0;
  for (int word = 0; word < tiles.words(); ++word) {
    const uint32_t mask = row >= 0 ? tiles.masks[word * tiles.rows + row] : 0;
    const bool is_ell = HasEll && map.chunks != nullptr;
    if (is_ell) {
      jobs.jobs[number].ell().for_each_hit(
          row, mask, [&](int tap, int32_t source) { sources[tap][thread_id()] = source; });
    }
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
    for (; is_ell && present != 0; present &= present - 1) {
      const int tap = lowest_bit(present);
      indices[count++].inputs[thread_id()] =
          (mask >> tap & 1U) != 0 ? sources[tap][thread_id()] : -1;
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

void sort_pairs(const Operation& op, std::span<const PairSort> sorts) {
  launch_jobs(op, sort_pairs_kernel, schedule_keys, sorts, [](const PairSort&) { return 1; });
}

void fill_gather_indices(const Operation& op, std::span<const OrderedJob> jobs) {
  const bool has_ell =
      std::ranges::any_of(jobs, [](const OrderedJob& job) { return job.map.chunks != nullptr; });
  launch_jobs(op, has_ell ? gather_indices_kernel<true> : gather_indices_kernel<false>, tile_rows,
              jobs, [](const OrderedJob& job) { return job.tiles.tiles(); });
}

}  // namespace plait::detail::conv::cuda
