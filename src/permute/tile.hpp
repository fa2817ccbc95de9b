// Cutting a layout into equal tiles that are read in long runs and written in long runs.
//
// As in cuTT, a tile is the first few axes of the input together with the first few of the output;
// the last axis of either group may be cut. Where a cut does not divide its axis, the last tile is
// moved back to overlap its neighbour. A few elements are then written twice, with one value, and
// no kernel has a ragged edge. Accumulation must write each element once, so there the last tile
// loads the overlap but leaves it to its neighbour to write.
#pragma once

#include <vector>

#include "permute/problem.hpp"

namespace plait::detail::permutation {

/// A run: the longest stretch of a tile's elements that are evenly spaced in the input, or in the
/// output.
struct Run {
  int64_t length = 1;
  /// How many axes, in that side's order, it spans.
  int axes = 0;
  /// The power of two that divides the address of every run, leaving aside tiles that were moved
  /// back.
  int alignment = 1;
};

/// The shape of a tile, with its number of elements (`volume`) and the number of tiles (`count`).
struct Tile {
  /// The tile's extent along each axis of the layout.
  int32_t extents[max_axes] = {};
  int64_t volume = 1;
  int64_t count = 1;
  Run read;
  Run write;
  /// The estimated time, where a copy takes 1.
  double cost = 0;
};

/// A device's cost model. Each overhead is given as the bytes that a copy moves in the same time.
struct TileCosts {
  /// The size of the largest tile.
  int64_t max_bytes;
  /// The most runs that a tile should have on either side.
  int64_t max_runs;
  /// The overhead of a tile.
  double per_tile;
  /// The share of time that each byte of a tile's size adds. This term alone is not in bytes.
  double per_tile_byte;
  /// The overheads of an input run and of an output run.
  double per_read;
  double per_write;
  /// The further overheads of a run that may begin within a line of `line_bytes`.
  double per_split_read;
  double per_split_write;
  int line_bytes;
  /// The further overhead of an output run that may begin within a sector, the smallest unit that
  /// memory writes.
  double per_partial_write = 0;
  int sector_bytes = 1;
};

/// The layout's axes from the input's fastest to its slowest. Broadcast axes come last.
struct InputOrder {
  explicit InputOrder(const Layout& layout);
  int axes[max_axes] = {};
};

/// Returns the cheapest tile. `all` receives every tile that was considered.
Tile choose_tile(const Layout& layout, const TileCosts& costs, std::vector<Tile>* all = nullptr);

/// An axis along which there are several tiles. Strides count bytes.
struct TileAxis {
  int64_t tiles;
  int64_t tile_extent;
  int64_t last_start;
  int64_t from;
  int64_t to;

  /// The elements along the axis that the last tile shares with the one before it.
  int64_t overlap() const { return (tiles - 1) * tile_extent - last_start; }
};

/// The order in which tiles are visited. Consecutive tiles first extend the output's runs to
/// `write_bytes`, then the input's runs to `read_bytes`, and from there follow the output.
struct TileOrder {
  int64_t write_bytes = 0;
  int64_t read_bytes = 0;
};

/// The axes along which to walk the tiles, fastest first. In a disjoint layout at most two of them
/// have an overlap, and each of those is a whole axis of the layout.
std::vector<TileAxis> tile_axes_of(const Layout& layout, const Tile& tile, TileOrder order);

}  // namespace plait::detail::permutation
