// The search for the cheapest tile of the GPU's unaligned transpose.
#include <algorithm>

#include "permute/cuda/unaligned/plan.hpp"
#include "permute/tile.hpp"

#include "permute/tuning.hpp"

namespace plait::detail::permutation {
namespace {

/// Divides a cut into equal pieces of at most `max_extent`, which overlap by `halo` and begin at
/// multiples of `unit`. Returns whether that is possible.
bool divide(Cut& cut, int64_t max_extent, int64_t halo, int64_t unit) {
  cut.extent = cut.step = cut.total;
  if (max_extent >= cut.total) return true;
  const int64_t longest = (max_extent - halo) / unit * unit;
  if (longest < 1) return false;
  const int64_t pieces = ceil_div(cut.total - halo, longest);
  cut.step = ceil_div(ceil_div(cut.total - halo, pieces), unit) * unit;
  cut.extent = cut.step + halo;
  return true;
}

UnalignedCosts costs_of(const Layout& layout) {
  if (layout.disjoint) return unaligned_axpby_costs;
  if (layout.to_size >= 4) return unaligned_wide_costs;
  return layout.to_size == 1 ? unaligned_costs_1_byte : unaligned_costs_2_bytes;
}

class Search {
 public:
  Search(const Layout& layout, int max_bytes, std::vector<UnalignedTile>* all)
      : layout_(layout),
        input_(layout),
        size_(layout.to_size),
        mean_size_((layout.from_size + layout.to_size) / 2.0),
        max_volume_(static_cast<int64_t>(max_bytes / mean_size_)),
        count_(layout.count()),
        costs_(costs_of(layout)),
        all_(all) {}

  std::optional<UnalignedTile> best() {
    const int max_tile_axes = min(layout_.rank, (Places::max_subaxes + 1) / 2);
    const Axis* axes = layout_.axes;
    int64_t read = 1;
    for (int p = 0;
         p < max_tile_axes && axes[input_.axes[p]].from == read && read < unaligned_max_run; ++p) {
      read *= axes[input_.axes[p]].extent;
      int64_t written = 1;
      for (int q = 0; q < max_tile_axes && axes[q].to == written && written < unaligned_max_run;
           ++q) {
        written *= axes[q].extent;
        try_axes(p + 1, q + 1);
      }
    }
    return best_;
  }

 private:
  /// Tries the tiles that span the input's first `reads` axes and the output's first `writes`. An
  /// axis that is among both must be whole, unless it is the last of both.
  void try_axes(int reads, int writes) {
    UnalignedTile tile;
    tile.read.end = reads;
    tile.write.end = writes;
    tile.joined = input_.axes[reads - 1] == writes - 1;
    for (int place = 0; place < reads; ++place) {
      if (input_.axes[place] >= writes) continue;
      tile.read.first = place + (tile.joined ? 0 : 1);
      tile.write.first = max(tile.write.first, input_.axes[place] + (tile.joined ? 0 : 1));
    }
    // If no axis is in the runs of both sides, a run can be padded to whole words.
    int64_t leading = tile.joined || tile.write.first > 0 ? 1 : chunk;
    for (int k = 0; k < tile.write.first && std::count(input_.axes, input_.axes + reads, k) == 0;
         ++k) {
      leading *= layout_.axes[k].extent;
    }
    tile.height = min(word_length(layout_.from_size), alignment_of(leading));
    int64_t whole = 1;
    for (int place = 0; place < reads; ++place) {
      const int k = input_.axes[place];
      (place < tile.read.first ? tile.read.inner : tile.read.total) *= layout_.axes[k].extent;
      if (place < tile.read.first && k >= writes) whole *= layout_.axes[k].extent;
    }
    for (int k = 0; k < writes; ++k) {
      (k < tile.write.first ? tile.write.inner : tile.write.total) *= layout_.axes[k].extent;
    }
    whole *= tile.write.inner;
    if (whole > max_volume_) return;
    if (tile.joined) return try_writes(tile, whole);
    if (max(tile.read.total, tile.write.total) > INT32_MAX / whole) return;

    // A run of narrow elements leaves room in its ring for the chunks at its ends.
    const int room = layout_.from_size < 4 ? chunk - layout_.from_size : 0;
    int64_t tried = 0;
    for (int64_t bytes = 64; tried < tile.read.total; bytes *= 2) {
      const int64_t max_extent =
          min((bytes - room) / (tile.read.inner * layout_.from_size), max_volume_ / whole);
      if (max_extent > tried) {
        divide(tile.read, max_extent, 0, 1);
        try_writes(tile, whole * tile.read.extent);
        tried = max_extent;
      }
      if (max_extent == max_volume_ / whole) break;
    }
  }

  /// Estimates the unused bytes of the rings that stage an input run, as a share of the run's.
  double idle_ring_share(int64_t run) const {
    const int size = layout_.from_size;
    if (size >= 4) return 0;
    const auto row =
        static_cast<int>(ceil_div(run, ceil_div<int64_t>(run * size, narrow_row_bytes)));
    return static_cast<double>(ring_bytes_for(row * size, size)) / (row * size) - 1;
  }

  /// Tries the ways to cut the output's axes. `others` is the tile's volume without that cut.
  void try_writes(UnalignedTile tile, int64_t others) {
    uint64_t starts = layout_.to_alignment | sector;
    for (int k = tile.write.end; k < layout_.rank; ++k) starts |= layout_.axes[k].to * size_;
    const int64_t inner_bytes = tile.write.inner * size_;
    // Rings that are far from full take room from the tile.
    const double share = tile.joined ? 1 : 2 / (2 + idle_ring_share(tile.read.run()));
    const int64_t max_extent =
        static_cast<int64_t>(share * static_cast<double>(max_volume_)) / others;
    for (const bool trimmed : {false, true}) {
      // A step of whole sectors writes nothing twice.
      int64_t unit = sector / alignment_of(inner_bytes | sector);
      if (4 * unit > max_extent) unit = 1;
      const int alignment = alignment_of(starts | unit * inner_bytes);
      const int64_t halo = trimmed ? ceil_div<int64_t>(sector - alignment, inner_bytes) : 0;
      if (!divide(tile.write, max_extent, halo, unit)) continue;
      if (tile.joined) tile.read.extent = tile.read.step = tile.write.extent;
      tile.trimmed = trimmed || alignment == sector;
      tile.volume = others * tile.write.extent;
      weigh(tile);
      if (tile.trimmed || tile.write.tiles() == 1) return;
    }
  }

  /// Estimates a tile's cost, and keeps the tile if it is the cheapest so far.
  void weigh(UnalignedTile tile) {
    if (tile.write.run() * size_ < 2 * sector || tile.read.run() < word_length(layout_.from_size))
      return;
    const int64_t across = tile.joined ? 1 : tile.read.tiles();
    const int64_t covered = tile.volume / tile.write.extent / (tile.joined ? 1 : tile.read.extent) *
                            tile.write.total * (tile.joined ? 1 : tile.read.total);
    tile.count = count_ / covered * across * tile.write.tiles();
    const auto per = [&](double bytes, int64_t elements) {
      return bytes / (static_cast<double>(elements) * mean_size_);
    };
    const double loaded = static_cast<double>(tile.volume) * static_cast<double>(tile.count) /
                          static_cast<double>(count_);
    const int64_t unbroken = tile.trimmed ? tile.write.inner * tile.write.total : tile.write.run();
    tile.cost =
        1 + costs_.per_reload * (loaded - 1) + per(costs_.per_tile, tile.volume) +
        costs_.per_tile_byte * static_cast<double>(tile.volume) * mean_size_ +
        per(costs_.per_read, tile.read.run()) + per(costs_.per_write, tile.write.run()) +
        per(costs_.per_partial_write, unbroken) +
        costs_.per_idle_ring * idle_ring_share(tile.read.run()) +
        costs_.per_store * (static_cast<double>(word_length(layout_.from_size)) / tile.height - 1);
    if (!best_ || tile.cost < best_->cost) best_ = tile;
    if (all_ != nullptr) all_->push_back(tile);
  }

  const Layout& layout_;
  InputOrder input_;
  /// The bytes of an element of the output, and the mean of the two sides.
  int size_;
  double mean_size_;
  int64_t max_volume_;
  int64_t count_;
  UnalignedCosts costs_;
  std::vector<UnalignedTile>* all_;
  std::optional<UnalignedTile> best_;
};

}  // namespace

std::optional<UnalignedTile> choose_unaligned_tile(const Layout& layout, int max_bytes,
                                                   std::vector<UnalignedTile>* all) {
  const auto has_kernel = layout.disjoint ? has_unaligned_axpby : has_unaligned_kernel;
  if (!has_kernel(layout.from_size, layout.to_size) || layout.from_alignment < layout.from_size ||
      layout.to_alignment < layout.to_size) {
    return std::nullopt;
  }
  return Search(layout, max_bytes, all).best();
}

}  // namespace plait::detail::permutation
