// The search for the cheapest tile under a device's cost model, and the order in which tiles are
// visited.
#include "permute/tile.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace plait::detail::permutation {
namespace {

/// The input or the output.
struct Side {
  const int* order;
  int64_t Axis::* stride;
  int size;
  int alignment;
};

/// The first `whole` axes of a side, and `cut` elements of the next.
struct Prefix {
  int whole = 0;
  int64_t cut = 1;
  int64_t volume = 1;
};

/// Returns the power of two that divides a side's address, and its strides from place `first` in
/// its order on.
int alignment_from(const Layout& layout, const Side& side, int first) {
  uint64_t strides = 0;
  for (int place = first; place < layout.rank; ++place) {
    strides |= layout.axes[side.order[place]].*side.stride;
  }
  return alignment_of(strides * side.size | side.alignment);
}

/// Returns the length of equal pieces of an axis: about `wanted` elements, and as well aligned as
/// is possible with little overlap.
int64_t balanced_cut(int64_t extent, int64_t wanted, int64_t inner_bytes, int max_alignment) {
  const int64_t even = ceil_div(extent, ceil_div(extent, wanted));
  int64_t cut = even;
  for (int line = max_alignment; line >= 16; line /= 2) {
    const int64_t step = max(line / alignment_of(inner_bytes), 1);
    cut = min(ceil_div(even, step) * step, extent);
    const bool overlaps_little = ceil_div(extent, cut) * cut - extent <= extent / 50;
    if (overlaps_little && cut <= wanted) break;
  }
  return cut;
}

/// Lists the candidate prefixes of a side, of about 1, 2, 3, 4, 6, 8, 12, ... times 16 bytes.
std::vector<Prefix> prefixes_of(const Layout& layout, const Side& side, int64_t max_volume) {
  std::vector<Prefix> prefixes;
  prefixes.reserve(32);
  Prefix whole;
  for (int64_t units = 1;; units += max<int64_t>(1, (int64_t{1} << bit_length(units)) / 4)) {
    const int64_t wanted = units * 16 / side.size;
    if (wanted > max_volume) break;
    const auto next_extent = [&] { return layout.axes[side.order[whole.whole]].extent; };
    while (whole.whole < layout.rank && next_extent() <= wanted / whole.volume) {
      whole.volume *= next_extent();
      ++whole.whole;
    }
    Prefix prefix = whole;
    if (whole.whole < layout.rank && wanted >= 2 * whole.volume) {
      prefix.cut = balanced_cut(next_extent(), wanted / whole.volume, whole.volume * side.size,
                                alignment_from(layout, side, whole.whole + 1));
      prefix.volume *= prefix.cut;
    }
    if (prefixes.empty() || prefixes.back().volume != prefix.volume) prefixes.push_back(prefix);
  }
  return prefixes;
}

Run run_of(const Layout& layout, const Side& side, const int32_t* extents) {
  Run run;
  const int64_t step = layout.axes[side.order[0]].*side.stride;
  uint64_t starts = 0;
  for (bool open = true; open && run.axes < layout.rank; ++run.axes) {
    const int k = side.order[run.axes];
    if (layout.axes[k].*side.stride != run.length * step) break;
    run.length *= extents[k];
    open = extents[k] == layout.axes[k].extent;
    if (!open) starts = run.length * step;
  }
  run.alignment = alignment_of(starts * side.size | alignment_from(layout, side, run.axes));
  return run;
}

/// Returns a tile's estimated time, where a copy takes 1.
double cost_of(const Layout& layout, const Tile& tile, const TileCosts& costs) {
  const auto overhead = [&](const Run& run, int size, double each, double split) {
    const double unaligned = 1 - static_cast<double>(run.alignment) / costs.line_bytes;
    return (each + split * max(unaligned, 0.0)) / static_cast<double>(run.length * size);
  };
  const auto volume = static_cast<double>(tile.volume);
  const double bytes = volume * layout.from_size;
  const double excess = static_cast<double>(
      max<int64_t>(tile.volume - costs.max_runs * min(tile.read.length, tile.write.length), 0));
  const double partial = tile.write.alignment < costs.sector_bytes ? costs.per_partial_write : 0;
  return volume * static_cast<double>(tile.count) / static_cast<double>(layout.count()) *
         (1 + costs.per_tile / bytes + costs.per_tile_byte * bytes + excess +
          overhead(tile.read, layout.from_size, costs.per_read, costs.per_split_read) +
          overhead(tile.write, layout.to_size, costs.per_write + partial, costs.per_split_write));
}

/// Moves axes, or a factor of one, from `rest` to `walk` until a side's runs have `bytes`. Groups
/// of tiles may overlap a little, unless they must be `disjoint`.
void extend_runs(std::vector<TileAxis>& walk, std::vector<TileAxis>& rest,
                 int64_t TileAxis::* stride, int64_t bytes, bool disjoint) {
  const auto step = [&](const TileAxis& axis) { return std::abs(axis.*stride) * axis.tile_extent; };
  while (!rest.empty()) {
    const auto next = std::ranges::min_element(rest, {}, step);
    if (step(*next) >= bytes) return;
    const int64_t wanted = ceil_div(bytes, max<int64_t>(step(*next), 1));
    const int64_t tiles = next->tiles;
    for (int64_t group = wanted; group <= min(tiles / 2, 4 * wanted); ++group) {
      if (ceil_div(tiles, group) * group - tiles > tiles / 200) continue;
      if (disjoint && (tiles % group != 0 || next->overlap() != 0)) continue;
      const int64_t inner_start = (group - 1) * next->tile_extent;
      walk.push_back({group, next->tile_extent, inner_start, next->from, next->to});
      *next = {ceil_div(tiles, group), group * next->tile_extent, next->last_start - inner_start,
               next->from, next->to};
      return;
    }
    walk.push_back(*next);
    rest.erase(next);
  }
}

}  // namespace

InputOrder::InputOrder(const Layout& layout) {
  // Unsigned, so that a stride of 0 becomes the largest.
  const auto key = [&](int k) { return static_cast<uint64_t>(std::abs(layout.axes[k].from) - 1); };
  std::iota(axes, axes + layout.rank, 0);
  std::sort(axes, axes + layout.rank,
            [&](int a, int b) { return std::pair(key(a), a) < std::pair(key(b), b); });
}

Tile choose_tile(const Layout& layout, const TileCosts& costs, std::vector<Tile>* all) {
  const InputOrder input_order(layout);
  int output_order[max_axes];
  std::iota(output_order, output_order + max_axes, 0);
  const Side input{input_order.axes, &Axis::from, layout.from_size, layout.from_alignment};
  const Side output{output_order, &Axis::to, layout.to_size, layout.to_alignment};
  const int64_t max_volume = costs.max_bytes / layout.from_size;
  const std::vector<Prefix> writes = prefixes_of(layout, output, max_volume);

  Tile best;
  const auto weigh = [&](Tile& tile) {
    tile.count = 1;
    for (int k = 0; k < layout.rank; ++k) {
      const int64_t extent = layout.axes[k].extent;
      if (tile.extents[k] == extent) continue;
      tile.count *= tile.extents[k] == 1 ? extent : ceil_div<int64_t>(extent, tile.extents[k]);
    }
    tile.read = run_of(layout, input, tile.extents);
    tile.write = run_of(layout, output, tile.extents);
    tile.cost = cost_of(layout, tile, costs);
    if (best.cost == 0 || tile.cost < best.cost) best = tile;
    if (all != nullptr) all->push_back(tile);
  };
  // Widens the tile to hold a prefix, unless that makes it too large.
  const auto include = [&](Tile& tile, const Side& side, const Prefix& prefix, int first) {
    for (int place = first; place <= prefix.whole && place < layout.rank; ++place) {
      const int k = side.order[place];
      const int64_t extent = place < prefix.whole ? layout.axes[k].extent : prefix.cut;
      if (extent <= tile.extents[k]) continue;
      tile.volume = tile.volume / tile.extents[k] * extent;
      tile.extents[k] = static_cast<int32_t>(extent);
    }
    return tile.volume <= max_volume;
  };

  Tile single;
  std::fill_n(single.extents, layout.rank, 1);
  for (const Prefix& read : prefixes_of(layout, input, max_volume)) {
    Tile tile = single;
    if (!include(tile, input, read, 0)) break;
    int64_t weighed = 0;
    int done = 0;
    for (const Prefix& write : writes) {
      if (!include(tile, output, write, std::exchange(done, write.whole))) break;
      const bool small = 8 * tile.volume < min(max_volume, layout.count());
      if (best.cost != 0 && (small || tile.volume == weighed)) continue;
      weighed = tile.volume;
      weigh(tile);
    }
  }
  if (best.cost == 0) weigh(single);
  return best;
}

std::vector<TileAxis> tile_axes_of(const Layout& layout, const Tile& tile, TileOrder order) {
  std::vector<TileAxis> rest;
  for (int k = 0; k < layout.rank; ++k) {
    const Axis& axis = layout.axes[k];
    const int64_t extent = tile.extents[k];
    if (extent == axis.extent) continue;
    rest.push_back({ceil_div(axis.extent, extent), extent, axis.extent - extent,
                    axis.from * layout.from_size, axis.to * layout.to_size});
  }
  std::vector<TileAxis> walk;
  extend_runs(walk, rest, &TileAxis::to, order.write_bytes, layout.disjoint);
  extend_runs(walk, rest, &TileAxis::from, order.read_bytes, layout.disjoint);
  walk.insert(walk.end(), rest.begin(), rest.end());
  return walk;
}

}  // namespace plait::detail::permutation
