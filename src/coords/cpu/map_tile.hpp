// The SIMD kernel that computes one tile of a kernel map on the CPU, and its arguments.
#pragma once

#include "coords/map_problem.hpp"
#include "coords/tuning.hpp"

namespace plait::detail::coords::cpu {

/// One offset of the convolution kernel.
struct Offset {
  int64_t delta[max_dims];
  /// The row of the map that belongs to this offset.
  int64_t row;
};

/// What every tile of one kernel map shares.
struct MapParams {
  MapProblem problem;
  /// The offsets, in lexicographic order.
  const Offset* offsets;
  /// The bounding box of the offsets.
  Box offset_box;
};

/// One worker's buffers for packed keys. Each has room for a few vectors past its end.
template <class Key>
struct TileBuffers {
  static constexpr int slack = 64;
  Key targets[tuning::cpu_tile_targets + slack];
  Key window[tuning::cpu_window_sources + slack];
};

/// A worker's buffers, for 32-bit or for 64-bit keys.
union MapBuffers {
  TileBuffers<int32_t> narrow;
  TileBuffers<int64_t> wide;
};

/// Writes the map's entries for one tile of targets, under every offset.
template <class Isa, class T>
void map_tile(Isa, const MapParams& params, MapTile tile, MapBuffers& buffers);

}  // namespace plait::detail::coords::cpu
