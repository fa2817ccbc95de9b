// The choice among the GPU's plans. The constants are fitted to timings of random tiles on an H100.
//
// Small tiles do best, since the blocks that run together then touch few DRAM pages. Aligned output
// runs may be short, for the L2 cache joins them; unaligned ones cost a partial sector at each end.
#include <algorithm>

#include "permute/gpu_plan.hpp"

namespace plait::detail::permutation {
namespace {

/// Whether output runs of a useful length can begin at multiples of 16 bytes.
bool writes_vectors(const Layout& layout) {
  const auto suits = [&](const Axis& axis) {
    const int64_t bytes = axis.to * layout.to_size;
    return bytes < 64 || bytes % 16 == 0;
  };
  return layout.axes[0].to == 1 && layout.to_alignment >= 16 &&
         std::all_of(layout.axes, layout.axes + layout.rank, suits);
}

}  // namespace

TileCosts gpu_tile_costs(const Layout& layout) {
  TileCosts costs{.most_bytes = 32 << 10,
                  .most_runs = 1024,
                  .per_tile = 300,
                  .per_tile_byte = 4e-6,
                  .per_read = 6,
                  .per_write = 40,
                  .per_split_read = 8,
                  .per_split_write = 120,
                  .line_bytes = 64};
  if (!writes_vectors(layout)) return costs;
  costs.per_tile = layout.from_size == 2 ? 100 : 300;
  costs.per_tile_byte = layout.from_size == 2 ? 5e-6 : 12e-6;
  costs.per_read = layout.from_size == 2 ? 36 : 12;
  costs.per_write = 1.5;
  costs.per_split_read = layout.from_size == 2 ? 30 : 100;
  costs.per_split_write = layout.from_size == 1 ? 40 : 90;
  return costs;
}

TiledOptions tiled_options(const Layout& layout, const Tile& tile) {
  const int size = layout.to_size;
  const bool small = tile.volume * layout.from_size < (layout.from_size == 1 ? 10000 : 6000);
  TiledOptions options{Store::element, {0, 512}, small ? 128 : TiledPlan::most_threads, 512};
  if (layout.axes[0].to != 1) return options;
  if (tile.write.alignment >= 16 && tile.write.length * size % 16 == 0) {
    options.store = Store::vector;
    options.row_length = (size < 4 ? 128 : 256) / size;
  } else if (size <= 4) {
    options.store = Store::shifted;
    options.order = {0, 1024};
  }
  return options;
}

GpuPlan choose_gpu_plan(const Layout& layout) {
  const bool fills = std::all_of(layout.axes, layout.axes + layout.rank,
                                 [](const Axis& axis) { return axis.from == 0; });
  const bool copies_vectors = layout.rank == 1 && layout.to_size == 16;
  if (fills || copies_vectors || layout.count() <= 1024) return direct_plan(layout);
  // A tile of many short rows may not fit once it is padded.
  for (TileCosts costs = gpu_tile_costs(layout); costs.most_bytes >= 4096; costs.most_bytes /= 2) {
    const Tile tile = choose_tile(layout, costs);
    if (const auto plan = tiled_plan(layout, tile, tiled_options(layout, tile))) return *plan;
  }
  return direct_plan(layout);
}

}  // namespace plait::detail::permutation
