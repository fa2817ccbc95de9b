// Plans the CPU's tiled transpose: picks how a tile is loaded, and builds its tables of offsets.
#include "permute/cpu/plan.hpp"

#include <algorithm>
#include <cstdlib>

#include "permute/tuning.hpp"

namespace plait::detail::permutation {
namespace {

/// The part of one axis that lies within a tile. Its strides, in the input, the output and the
/// buffer, count bytes.
struct CpuSubaxis {
  int extent;
  int64_t from;
  int64_t to;
  int64_t buffer;
};

using CpuSubaxes = std::vector<CpuSubaxis>;

/// Every offset that the subaxes reach, the first subaxis fastest.
CpuPlan::Table table_of(std::span<const CpuSubaxis> subaxes, int64_t CpuSubaxis::* stride) {
  CpuPlan::Table table{0};
  for (const CpuSubaxis& subaxis : subaxes) {
    const size_t count = table.size();
    table.resize(count * subaxis.extent);
    for (size_t i = count; i < table.size(); ++i) table[i] = table[i - count] + subaxis.*stride;
  }
  return table;
}

void sort_by_input(CpuSubaxes& subaxes) {
  std::ranges::sort(subaxes, {}, [](const CpuSubaxis& subaxis) { return std::abs(subaxis.from); });
}

/// Removes and returns the subaxis with this stride.
std::optional<CpuSubaxis> take(CpuSubaxes& subaxes, int64_t CpuSubaxis::* stride, int64_t value) {
  const auto found = std::ranges::find(subaxes, value, stride);
  if (found == subaxes.end()) return std::nullopt;
  const CpuSubaxis subaxis = *found;
  subaxes.erase(found);
  return subaxis;
}

/// A growing list of subaxes whose elements are contiguous on one side.
struct Span {
  int64_t CpuSubaxis::* stride;
  int size;
  int length = 1;
  CpuSubaxes subaxes = {};

  bool grow(CpuSubaxes& others) {
    const auto next = take(others, stride, int64_t{length} * size);
    if (!next) return false;
    subaxes.push_back(*next);
    length *= next->extent;
    return true;
  }
};

// Each of the next functions plans one LoadKind. It takes the subaxes of one move out of `subaxes`,
// or returns false if that kind does not suit the tile.

bool plan_runs(CpuPlan& plan, CpuSubaxes& subaxes, int size) {
  const auto kept = take(subaxes, &CpuSubaxis::buffer, size);
  if (!kept || kept->from != size) return false;
  plan.load.length = kept->extent;
  return true;
}

bool plan_transpose(CpuPlan& plan, CpuSubaxes& subaxes, int size) {
  Span input{&CpuSubaxis::from, size};
  Span output{&CpuSubaxis::buffer, size};
  while (true) {
    Span& shorter = input.length < output.length ? input : output;
    Span& longer = input.length < output.length ? output : input;
    if (!(shorter.length < cpu_transpose_span && shorter.grow(subaxes)) &&
        !(longer.length < cpu_transpose_span && longer.grow(subaxes))) {
      break;
    }
  }
  if (size == 16 || min(input.length, output.length) < 16 / size) return false;
  plan.load.length = output.length;
  plan.load.width = input.length;
  plan.sources = table_of(output.subaxes, &CpuSubaxis::from);
  plan.targets = table_of(input.subaxes, &CpuSubaxis::buffer);
  return true;
}

bool plan_interleave(CpuPlan& plan, CpuSubaxes& subaxes, int size) {
  const bool interleaves = plan.load.kind == LoadKind::interleave;
  int64_t CpuSubaxis::* interleaved = interleaves ? &CpuSubaxis::buffer : &CpuSubaxis::from;
  int64_t CpuSubaxis::* apart = interleaves ? &CpuSubaxis::from : &CpuSubaxis::buffer;
  const auto few = take(subaxes, interleaved, size);
  if (!few || few->extent > max(4, 16 / size - 1) || size == 16) return false;
  const auto many = take(subaxes, interleaved, int64_t{few->extent} * size);
  if (!many || (*many).*apart != size || many->extent < 16) return false;
  plan.load.width = few->extent;
  plan.load.length = many->extent;
  (interleaves ? plan.sources : plan.targets) = table_of({&*few, 1}, apart);
  return true;
}

bool plan_gather(CpuPlan& plan, CpuSubaxes& subaxes, int size) {
  Span output{&CpuSubaxis::buffer, size};
  while (!subaxes.empty() && output.length * int64_t{subaxes[0].extent} <= cpu_max_gather_length) {
    if (!output.grow(subaxes)) break;
  }
  plan.load.length = output.length;
  plan.sources = table_of(output.subaxes, &CpuSubaxis::from);
  return true;
}

bool plan_move(CpuPlan& plan, CpuSubaxes& subaxes, int size) {
  switch (plan.load.kind) {
    case LoadKind::runs: return plan_runs(plan, subaxes, size);
    case LoadKind::transpose: return plan_transpose(plan, subaxes, size);
    case LoadKind::gather: return plan_gather(plan, subaxes, size);
    default: return plan_interleave(plan, subaxes, size);
  }
}

/// Plans where the moves begin, from the subaxes that one move does not cover.
void plan_starts(CpuPlan& plan, CpuSubaxes& subaxes) {
  sort_by_input(subaxes);
  plan.load.repeats = 1;
  if (!subaxes.empty()) {
    const auto longest = std::ranges::max_element(subaxes, {}, &CpuSubaxis::extent);
    plan.load.repeats = longest->extent;
    plan.load.repeat_source = longest->from;
    plan.load.repeat_target = longest->buffer;
    subaxes.erase(longest);
  }
  plan.start_sources = table_of(subaxes, &CpuSubaxis::from);
  plan.start_targets = table_of(subaxes, &CpuSubaxis::buffer);
}

/// Lists the input runs of a tile, for prefetching.
void plan_reads(CpuPlan& plan, CpuSubaxes subaxes, int size) {
  Span run{&CpuSubaxis::from, size};
  while (run.grow(subaxes)) continue;
  plan.read_bytes = int64_t{run.length} * size;
  sort_by_input(subaxes);
  if (plan.read_bytes >= cache_line) plan.reads = table_of(subaxes, &CpuSubaxis::from);
}

/// Finds what each last tile shares with its neighbour. A cut axis is the slowest of an output
/// run, or else lies outside the runs.
void plan_overlaps(CpuPlan& plan, const CpuSubaxes& subaxes, size_t run_subaxes) {
  plan.row_axes.resize(plan.writes.size());
  int64_t inner = 1;
  for (size_t d = 0; d < subaxes.size(); inner *= subaxes[d++].extent) {
    if (d == run_subaxes) inner = 1;
    const auto axis = std::ranges::find(plan.grid, subaxes[d].to, &TileAxis::to);
    if (axis == plan.grid.end()) continue;
    const uint64_t bit = uint64_t{1} << (axis - plan.grid.begin());
    const int64_t shared = axis->overlap() * inner;
    if (d < run_subaxes) {
      plan.run_axis = bit;
      plan.run_overlap = shared;
      continue;
    }
    for (size_t first = 0; first < plan.row_axes.size(); first += inner * subaxes[d].extent) {
      for (uint64_t& axes : std::span(plan.row_axes).subspan(first, shared)) axes |= bit;
    }
  }
}

}  // namespace

std::optional<CpuPlan> cpu_plan(const Layout& layout, const Tile& tile, LoadKind kind) {
  const int size = layout.from_size;
  CpuPlan plan;
  plan.load.kind = kind;
  plan.load.size = size;
  plan.write_length = tile.write.length;
  // An odd number of lines spreads a column over the cache's sets.
  const int64_t row_bytes = tile.write.length * size;
  plan.pitch = row_bytes < cache_line ? row_bytes
                                      : (ceil_div<int64_t>(row_bytes, cache_line) | 1) * cache_line;

  CpuSubaxes subaxes;
  size_t run_subaxes = 0;
  int64_t stride = size;
  for (int k = 0; k < layout.rank; ++k) {
    if (k == tile.write.axes) stride = plan.pitch;
    if (tile.extents[k] == 1) continue;
    const Axis& axis = layout.axes[k];
    subaxes.push_back({tile.extents[k], axis.from * size, axis.to * layout.to_size, stride});
    stride *= tile.extents[k];
    run_subaxes += k < tile.write.axes ? 1 : 0;
  }
  CpuSubaxes others = subaxes;
  if (!plan_move(plan, others, size)) return std::nullopt;
  plan_starts(plan, others);
  plan.writes = table_of(std::span(subaxes).subspan(run_subaxes), &CpuSubaxis::to);

  plan.streaming = layout.count() >= cpu_min_streamed_bytes / layout.to_size;
  if (plan.streaming) plan_reads(plan, subaxes, size);
  plan.tiles = tile.count;
  plan.grid = tile_axes_of(layout, tile, {});
  if (layout.disjoint) plan_overlaps(plan, subaxes, run_subaxes);
  return plan;
}

CpuPlan choose_cpu_plan(const Layout& layout) {
  const Tile tile = choose_tile(layout, layout.disjoint ? cpu_accumulation_costs : cpu_tile_costs);
  for (const LoadKind kind :
       {LoadKind::runs, LoadKind::interleave, LoadKind::deinterleave, LoadKind::transpose}) {
    if (auto plan = cpu_plan(layout, tile, kind)) return std::move(*plan);
  }
  return *cpu_plan(layout, tile, LoadKind::gather);
}

}  // namespace plait::detail::permutation
