// Orders the tiles, and writes their gather indices, on the CPU. A task takes whole tiles.
#include <algorithm>

#include "conv/tiles.hpp"
#include "primitives/cpu/parallel.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::conv::cpu {
namespace {

void fill_tile(const MapView& map, const RowOrder& order, const TilesView& tiles, int64_t tile) {
  const int64_t first = tile * tile_rows;
  const auto count = static_cast<int>(min<int64_t>(tiles.rows - first, tile_rows));
  int32_t* rows = tiles.order + first;
  for (int i = 0; i < tile_rows; ++i) rows[i] = order.row_at(tile, i, tiles.rows);
  for (int i = 0; i < count && tiles.places != nullptr; ++i)
    tiles.places[rows[i]] = static_cast<int32_t>(first + i);

  std::fill_n(tiles.slots + tile * tiles.taps, tiles.taps, -1);
  int slot = 0;
  for (int word = 0; word < tiles.words(); ++word) {
    uint32_t masks[tile_rows] = {};
    uint32_t present = 0;
    for (int i = 0; i < count; ++i) {
      masks[i] = tiles.masks[word * tiles.rows + rows[i]];
      present |= masks[i];
    }
    for (; present != 0; present &= present - 1) {
      const int bit = lowest_bit(present);
      GatherIndices& indices = tiles.gather_indices_of(tile)[slot];
      indices.tap = word * word_bits + bit;
      indices.slices = 0;
      for (int i = 0; i < tile_rows; ++i) {
        const uint32_t hit = masks[i] >> bit & 1U;
        indices.inputs[i] =
            hit != 0 ? static_cast<int32_t>(map.entries[indices.tap * map.rows + rows[i]]) : -1;
        indices.slices |= hit << i / slice_rows;
      }
      tiles.slots[tile * tiles.taps + indices.tap] = slot++;
    }
  }
  tiles.counts[tile] = slot;
}

}  // namespace

void sort_pairs(const Operation& op, std::span<const PairSort> sorts) {
  for (const auto& [keys, count, schedule] : sorts) {
    sort_rows(op, {one_cloud(keys, DType::int32, count, 1), {schedule, sizeof(int32_t)}});
  }
}

void fill_gather_indices(const Operation& op, std::span<const OrderedJob> jobs) {
  for (const OrderedJob& job : jobs) {
    parallel_for(op.threads(), job.tiles.tiles(), 16, [&](int64_t begin, int64_t end) {
      for (int64_t tile = begin; tile < end; ++tile) fill_tile(job.map, job.order, job.tiles, tile);
    });
  }
}

}  // namespace plait::detail::conv::cpu
