// How the CPU moves a layout: its tiles, and the tables that every tile shares.
#pragma once

#include <optional>

#include "core/operation.hpp"
#include "permute/cpu/kernels.hpp"
#include "permute/tile.hpp"

namespace plait::detail::permutation {

struct CpuPlan {
  using Table = std::vector<int64_t>;

  /// Without its offsets, which are the next four tables.
  LoadPlan load{};
  Table sources;
  Table targets;
  Table start_sources;
  Table start_targets;

  /// The input runs of a tile. None if they are too scattered to prefetch.
  Table reads;
  int64_t read_bytes = 0;
  /// Its output runs, which lie `pitch` bytes apart in the buffer.
  Table writes;
  int64_t write_length = 0;
  int64_t pitch = 0;
  bool streaming = false;

  int64_t tiles = 0;
  std::vector<TileAxis> grid;
};

TileCosts cpu_tile_costs();
/// Nothing if that kind of fill does not suit the tile. Fill::gather suits any.
std::optional<CpuPlan> cpu_plan(const Layout& layout, const Tile& tile, LoadKind kind);
CpuPlan choose_cpu_plan(const Layout& layout);

void run_on_cpu(const Operation& op, const Problem& problem, const CpuPlan& plan);

/// Transforms `count` adjacent elements, at most `transform_batch`.
inline constexpr int transform_batch = 512;
void transform_elements(const Transform& transform, const char* from, char* to, int count);

}  // namespace plait::detail::permutation
