// How the CPU moves a layout: its tiles, and the tables that every tile shares.
#pragma once

#include <optional>

#include "core/operation.hpp"
#include "permute/cpu/kernels.hpp"
#include "permute/tile.hpp"

namespace plait::detail::permutation {

/// A layout's plan on the CPU. All of its offsets count bytes.
struct CpuPlan {
  using Table = std::vector<int64_t>;

  /// How a tile is loaded. Its own offsets are unset: they are kept in the next four tables.
  LoadPlan load{};
  Table sources;
  Table targets;
  Table start_sources;
  Table start_targets;

  /// The input runs of a tile. None if they are too scattered to prefetch.
  Table reads;
  int64_t read_bytes = 0;
  /// The output runs of a tile, which lie `pitch` bytes apart in the buffer.
  Table writes;
  int64_t write_length = 0;
  int64_t pitch = 0;
  bool streaming = false;

  int64_t tiles = 0;
  std::vector<TileAxis> grid;

  /// What the last tile along an axis of the grid shares with the one before it, in a disjoint
  /// layout. A set of such axes has bit k for axis k. Along `run_axis` the tiles share the first
  /// `run_overlap` elements of each output run, and along `row_axes[i]` all of run i.
  uint64_t run_axis = 0;
  int64_t run_overlap = 0;
  std::vector<uint64_t> row_axes;
};

/// Plans a tile with one kind of load, or gives nothing if that kind does not suit it.
/// LoadKind::gather suits any tile.
std::optional<CpuPlan> cpu_plan(const Layout& layout, const Tile& tile, LoadKind kind);
/// Plans the cheapest tile, with the first kind of load that suits it.
CpuPlan choose_cpu_plan(const Layout& layout);

/// Runs a plan on the operation's threads.
void run_on_cpu(const Operation& op, const Problem& problem, const CpuPlan& plan);

/// The most elements that `transform_elements` takes in one call.
inline constexpr int transform_batch = 512;
/// Applies the operator, alpha and the change of type to `count` adjacent elements.
void transform_elements(const Transform& transform, const char* from, char* to, int count);
/// Applies only the operator, and gives values of the precision in which the transform computes.
void evaluate_elements(const Transform& transform, const char* from, char* values, int count);
/// Whether `evaluate_elements` would only copy.
bool is_evaluated(const Transform& transform);

}  // namespace plait::detail::permutation
