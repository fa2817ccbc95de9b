// One tile of a kernel map on the CPU.
#pragma once

#include "coords/map_problem.hpp"
#include "coords/tuning.hpp"

namespace plait::detail::coords::cpu {

struct Offset {
  int64_t delta[max_dims];
  /// Its row of the map.
  int64_t row;
};

struct MapParams {
  MapProblem problem;
  /// Sorted.
  const Offset* offsets;
  Box offset_box;
};

/// One worker's keys. Each array has room for a few vectors past its end.
template <class Key>
struct TileBuffers {
  static constexpr int slack = 64;
  Key targets[tuning::cpu_tile_targets + slack];
  Key window[tuning::cpu_window_sources + slack];
};

union MapBuffers {
  TileBuffers<int32_t> narrow;
  TileBuffers<int64_t> wide;
};

template <class Isa, class T>
void map_tile(Isa, const MapParams& params, MapTile tile, MapBuffers& buffers);

}  // namespace plait::detail::coords::cpu
