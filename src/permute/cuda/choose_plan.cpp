// Chooses among the GPU's kernels (direct, tiled and unaligned), and their settings.
#include "permute/cuda/choose_plan.hpp"

#include <algorithm>

#include "permute/cuda/axpby/plan.hpp"
#include "permute/tuning.hpp"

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

int max_unaligned_tile_bytes(const Layout& layout) {
  if (layout.from_size < 4) return layout.disjoint ? narrow_axpby_tile_bytes : narrow_tile_bytes;
  return layout.disjoint ? wide_axpby_tile_bytes : wide_tile_bytes;
}

/// Returns the settings that suit an unaligned tile.
UnalignedOptions unaligned_options(const Layout& layout, const UnalignedTile& tile) {
  const bool narrow = layout.from_size < 4;
  UnalignedOptions options{UnalignedPlan::max_threads, narrow ? narrow_row_bytes : wide_row_bytes,
                           unaligned_strip_width};
  if (layout.disjoint) {
    if (min(layout.from_size, layout.to_size) >= 4) options.strip_width = wide_axpby_strip_width;
  } else if (tile.volume * layout.from_size <=
             (narrow ? small_narrow_tile_bytes : small_wide_tile_bytes)) {
    options.threads = small_tile_threads;
  }
  return options;
}

/// Plans the cheapest unaligned tile that fits, if its estimated time is under `max_cost`.
std::optional<UnalignedPlan> choose_unaligned_plan(const Layout& layout,
                                                   double max_cost = unaligned_max_cost) {
  // A tile of many short rows may not fit with its rings and tables.
  for (int bytes = max_unaligned_tile_bytes(layout); bytes >= 4096; bytes /= 2) {
    const auto tile = choose_unaligned_tile(layout, bytes);
    if (!tile || tile->cost >= max_cost) break;
    if (auto plan = unaligned_plan(layout, *tile, unaligned_options(layout, *tile))) return plan;
  }
  return std::nullopt;
}

bool suits_direct_copy(const Layout& layout) {
  const bool broadcasts = std::all_of(layout.axes, layout.axes + layout.rank,
                                      [](const Axis& axis) { return axis.from == 0; });
  const bool copies_vectors = layout.rank == 1 && layout.to_size == 16;
  return broadcasts || copies_vectors || layout.count() <= max_direct_elements;
}

/// Returns the settings that suit a tile.
TiledOptions tiled_options(const Layout& layout, const Tile& tile) {
  const int size = layout.to_size;
  const int64_t bytes = tile.volume * layout.from_size;
  const bool small = bytes < (layout.from_size == 1 ? small_tile_bytes_1_byte : small_tile_bytes);
  TiledOptions options{Store::element, gpu_tile_order,
                       small ? small_tile_threads : TiledPlan::max_threads, output_row_length};
  if (layout.axes[0].to != 1) return options;
  if (tile.write.alignment >= 16 && tile.write.length * size % 16 == 0) {
    options.store = Store::vector;
    options.row_length = (size < 4 ? narrow_vector_row_bytes : wide_vector_row_bytes) / size;
    if (layout.from_size > 1)
      options.resident_blocks = max<int64_t>(min_resident_blocks, max_resident_bytes / bytes);
  } else if (size <= 4) {
    options.store = Store::shifted;
  }
  return options;
}

/// Returns what plan(tile, options) gives for the cheapest tile that fits, or else a direct copy.
template <class Any, class Plan>
Any choose_tiled(const Layout& layout, const Plan& plan) {
  // A tile of many short rows may not fit once it is padded.
  for (TileCosts costs = gpu_tile_costs(layout); costs.max_bytes >= 4096; costs.max_bytes /= 2) {
    const Tile tile = choose_tile(layout, costs);
    if (const auto planned = plan(tile, tiled_options(layout, tile))) return *planned;
  }
  return direct_plan(layout);
}

}  // namespace

TileCosts gpu_tile_costs(const Layout& layout) {
  if (layout.disjoint) return gpu_axpby_costs;
  if (!writes_vectors(layout)) return gpu_costs_unaligned;
  switch (layout.from_size) {
    case 1: return gpu_costs_1_byte;
    case 2: return gpu_costs_2_bytes;
    case 16: return gpu_costs_16_bytes;
    default: return gpu_costs_4_or_8_bytes;
  }
}

GpuPlan choose_gpu_plan(const Layout& layout) {
  if (suits_direct_copy(layout)) return direct_plan(layout);
  // The tiled transpose would gather a straight run of bytes one by one.
  const bool unaligned = !writes_vectors(layout) || (layout.rank == 1 && layout.to_size == 1);
  if (unaligned) {
    if (const auto plan = choose_unaligned_plan(layout)) return *plan;
  }
  const auto plan_for = [&](const Tile& tile,
                            const TiledOptions& options) -> std::optional<GpuPlan> {
    const bool splits_sectors = tile.write.alignment < sector && tile.cost >= split_sectors_cost;
    if (!unaligned && layout.to_size <= 4 && splits_sectors) {
      if (const auto plan = choose_unaligned_plan(layout, min(tile.cost, unaligned_max_cost)))
        return *plan;
    }
    return tiled_plan(layout, tile, options);
  };
  return choose_tiled<GpuPlan>(layout, plan_for);
}

std::optional<DisjointPlan> disjoint_plan(const Layout& layout, const Tile& tile,
                                          TiledOptions options) {
  if (options.store == Store::shifted || !has_vector_axpby(layout.from_size, layout.to_size)) {
    options.store = Store::element;
  }
  Overlaps overlaps;
  const auto tiled = tiled_plan(layout, tile, options, &overlaps);
  if (!tiled) return std::nullopt;
  const int last = (tiled->columns.count - 1) * layout.to_size;
  return DisjointPlan{*tiled, overlaps, FastDivmod(ceil_div(last, l2_line) + 1)};
}

DisjointRunsPlan disjoint_runs_plan(const UnalignedPlan& plan) {
  const auto most_touched = [&](int bytes) { return ceil_div(plan.write_bytes - 1, bytes) + 1; };
  return {plan, FastDivmod(most_touched(l2_line)),
          FastDivmod(most_touched(sector) * (sector / chunk))};
}

AxpbyPlan choose_axpby_plan(const Layout& layout) {
  if (suits_direct_copy(layout)) return direct_plan(layout);
  if (!writes_vectors(layout)) {
    if (const auto plan = choose_unaligned_plan(layout)) return disjoint_runs_plan(*plan);
  }
  return choose_tiled<AxpbyPlan>(layout, [&](const Tile& tile, TiledOptions options) {
    const bool small = tile.volume * layout.from_size < axpby_small_tile_bytes;
    options.order = axpby_tile_order;
    options.threads = small ? small_tile_threads : TiledPlan::max_threads;
    if (options.store == Store::vector) options.row_length = wide_vector_row_bytes / layout.to_size;
    return disjoint_plan(layout, tile, options);
  });
}

}  // namespace plait::detail::permutation
