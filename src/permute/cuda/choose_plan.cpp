// The choice among the GPU's plans. The constants are fitted to timings of random tiles on an H100.
//
// Small tiles do best, since the blocks that run together then touch few DRAM pages. Aligned output
// runs may be short, for the L2 cache joins them; unaligned ones cost a partial sector at each end.
#include <algorithm>

#include "permute/cuda/tiled/plan.hpp"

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

std::optional<UnalignedPlan> choose_unaligned_plan(const Layout& layout) {
  const int bytes = (layout.to_size < 4 ? 32 : 24) << 10;
  const auto tile = choose_unaligned_tile(layout, bytes);
  if (!tile || tile->cost >= 2) return std::nullopt;
  // Runs this long lose nothing by being halved, and more blocks hide each other's waits better.
  if (layout.to_size == 1 && min(tile->read.run(), tile->write.run()) >= 2048) {
    if (const auto half = choose_unaligned_tile(layout, bytes / 2)) {
      if (auto plan = unaligned_plan(layout, *half, {UnalignedPlan::max_threads / 2})) return plan;
    }
  }
  return unaligned_plan(layout, *tile, {});
}

}  // namespace

TileCosts gpu_tile_costs(const Layout& layout) {
  const auto costs = [](double tile, double tile_byte, double read, double write, double split_read,
                        double split_write, double partial_write = 0) {
    return TileCosts{32 << 10,   1024,        tile, tile_byte,     read,  write,
                     split_read, split_write, 64,   partial_write, sector};
  };
  if (!writes_vectors(layout)) return costs(300, 4e-6, 6, 40, 8, 120);
  switch (layout.from_size) {
    case 1: return costs(125, 8.6e-6, 27, 2, 20, 20, 20);
    case 2: return costs(180, 6.6e-6, 46, 3.7, 66, 98);
    case 16: return costs(155, 2e-6, 6.5, 3.3, 42, 24);
    default: return costs(200, 5.3e-6, 24, 1.5, 25, 40);
  }
}

TiledOptions tiled_options(const Layout& layout, const Tile& tile) {
  const int size = layout.to_size;
  const int64_t bytes = tile.volume * layout.from_size;
  const bool small = bytes < (layout.from_size == 1 ? 10000 : 6000);
  TiledOptions options{Store::element, {0, 1024}, small ? 128 : TiledPlan::max_threads, 512};
  if (layout.axes[0].to != 1) return options;
  if (tile.write.alignment >= 16 && tile.write.length * size % 16 == 0) {
    options.store = Store::vector;
    options.row_length = (size < 4 ? 128 : 256) / size;
    // With more than 52 kB under way on a multiprocessor, DRAM is about 1% slower.
    if (layout.from_size > 1) options.resident_blocks = max<int64_t>(4, (52 << 10) / bytes);
  } else if (size <= 4) {
    options.store = Store::shifted;
  }
  return options;
}

GpuPlan choose_gpu_plan(const Layout& layout) {
  const bool fills = std::all_of(layout.axes, layout.axes + layout.rank,
                                 [](const Axis& axis) { return axis.from == 0; });
  const bool copies_vectors = layout.rank == 1 && layout.to_size == 16;
  if (fills || copies_vectors || layout.count() <= 1024) return direct_plan(layout);
  if (!writes_vectors(layout)) {
    if (const auto plan = choose_unaligned_plan(layout)) return *plan;
  }
  // A tile of many short rows may not fit once it is padded.
  for (TileCosts costs = gpu_tile_costs(layout); costs.max_bytes >= 4096; costs.max_bytes /= 2) {
    const Tile tile = choose_tile(layout, costs);
    if (const auto plan = tiled_plan(layout, tile, tiled_options(layout, tile))) return *plan;
  }
  return direct_plan(layout);
}

}  // namespace plait::detail::permutation
