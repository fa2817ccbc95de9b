// The choice among the GPU's plans. The constants are fitted to timings on an H100.
#include "permute/gpu_plan.hpp"

namespace plait::detail::permutation {

TileCosts gpu_tile_costs(const Layout&) {
  return {.most_bytes = 32 << 10,
          .most_runs = 1024,
          .per_tile = 200,
          .per_read = 8,
          .per_write = 8,
          .per_split_read = 16,
          .per_split_write = 32,
          .line_bytes = 64};
}

TiledOptions tiled_options(const Layout& layout, const Tile& tile) {
  const int size = layout.to_size;
  TiledOptions options{Store::element, TileOrder::alternating, TiledPlan::most_threads, 256};
  if (layout.axes[0].to != 1) return options;
  if (tile.write.alignment >= 16 && tile.write.length * size % 16 == 0) {
    options.store = Store::vector;
    options.row_length = (size < 4 ? 128 : 256) / size;
  } else if (size < 4) {
    options.store = Store::shifted;
  }
  return options;
}

GpuPlan choose_gpu_plan(const Layout& layout) {
  const Axis& first = layout.axes[0];
  const bool fills = layout.rank == 1 && first.from == 0;
  if (fills || layout.count() <= 1024) return direct_plan(layout);
  const Tile tile = choose_tile(layout, gpu_tile_costs(layout));
  if (const auto plan = tiled_plan(layout, tile, tiled_options(layout, tile))) return *plan;
  return direct_plan(layout);
}

}  // namespace plait::detail::permutation
