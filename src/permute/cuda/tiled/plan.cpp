// Plans the GPU's tiled transpose: divides a tile into input rows and output rows, and pads it in
// shared memory against bank conflicts.
#include "permute/cuda/tiled/plan.hpp"

#include <algorithm>
#include <cstdlib>

namespace plait::detail::permutation {
namespace {

/// The part of one axis that lies within a tile, or a factor of that part. Strides count bytes.
struct TiledSubaxis {
  int extent;
  int64_t from;
  int64_t to;
  int shared = 0;
  bool in_read_row = false;
  bool in_write_row = false;
  /// Whether the threads that share an output row differ in it.
  bool across_lanes = false;
};

using TiledSubaxes = std::vector<TiledSubaxis>;
using Selection = std::vector<TiledSubaxis*>;

/// Splits a subaxis into two, of which the faster has the extent `low`.
void split(TiledSubaxes& subaxes, size_t place, int low) {
  TiledSubaxis& subaxis = subaxes[place];
  if (low == 1 || low == subaxis.extent) return;
  TiledSubaxis high = subaxis;
  high.extent /= low;
  high.from *= low;
  high.to *= low;
  subaxis.extent = low;
  subaxes.insert(subaxes.begin() + static_cast<int>(place) + 1, high);
}

/// Marks the subaxes of an output row: the run, or an equal part of a long one. Returns its length.
int mark_write_row(TiledSubaxes& subaxes, const Layout& layout, int width, int min_length) {
  const int64_t step = layout.axes[0].to * layout.to_size;
  const int unit = max(sector / layout.to_size, width);
  int length = 1;
  for (size_t d = 0; d < subaxes.size() && subaxes[d].to == length * step; ++d) {
    if (length >= min_length && length % width == 0) break;
    const int extent = subaxes[d].extent;
    if (length < width && width % length == 0 && extent % (width / length) == 0) {
      split(subaxes, d, width / length);
    } else {
      for (int low = max(ceil_div(min_length, length), 2); 2 * low <= extent; ++low) {
        if (length * low % unit != 0 || extent % low != 0) continue;
        split(subaxes, d, low);
        break;
      }
    }
    length *= subaxes[d].extent;
    subaxes[d].in_write_row = true;
    subaxes[d].across_lanes = length > width;
  }
  return length;
}

/// Marks the subaxes of an input row, which is packed in shared memory. It ends early where padding
/// may be needed. Returns its length.
int mark_read_row(const Selection& by_input, int64_t step, int size) {
  int length = 1;
  for (TiledSubaxis* subaxis : by_input) {
    if (subaxis->from != length * step) break;
    if (length * size >= 64 && subaxis->across_lanes) break;
    subaxis->in_read_row = true;
    subaxis->shared = length * size;
    length *= subaxis->extent;
  }
  return length;
}

Selection select(const Selection& subaxes, bool TiledSubaxis::* flag, bool wanted) {
  Selection chosen = subaxes;
  std::erase_if(chosen, [&](const TiledSubaxis* subaxis) { return subaxis->*flag != wanted; });
  return chosen;
}

/// Each lane's index along each subaxis, in a warp's first read of shared memory.
class Lanes {
 public:
  Lanes(const TiledSubaxes& subaxes, const Selection& columns, const Selection& rows, int width,
        int row_threads)
      : first_(subaxes.data()) {
    for (int lane = 0; lane < warp; ++lane) {
      spread(lane, lane % row_threads * width, columns);
      spread(lane, lane / row_threads, rows);
    }
  }

  const int* values(const TiledSubaxis& subaxis) const { return values_[&subaxis - first_]; }

 private:
  void spread(int lane, int index, const Selection& subaxes) {
    for (const TiledSubaxis* subaxis : subaxes) {
      if (index == 0) return;
      values_[subaxis - first_][lane] = index % subaxis->extent;
      index /= subaxis->extent;
    }
  }

  const TiledSubaxis* first_;
  int values_[Places::max_subaxes][warp] = {};
};

/// Gives the subaxes outside an input row their strides in shared memory, and returns the bytes
/// used. For chunks, a stride equals the global one modulo 16, so that aligned chunks stay aligned
/// however the rows begin. Multiples of 16 are added to spread a warp over the banks.
int lay_out(TiledSubaxes& subaxes, const Lanes& lanes, int row_span, bool chunked) {
  int addresses[warp] = {};
  const auto add = [&](const TiledSubaxis& subaxis) {
    const int* values = lanes.values(subaxis);
    for (int lane = 0; lane < warp; ++lane) addresses[lane] += values[lane] * subaxis.shared;
  };
  for (const TiledSubaxis& subaxis : subaxes) {
    if (subaxis.in_read_row) add(subaxis);
  }
  int span = row_span;
  for (TiledSubaxis& subaxis : subaxes) {
    if (subaxis.in_read_row) continue;
    const int min_stride =
        span + static_cast<int>(((chunked ? subaxis.from : 0) - span) & (chunk - 1));
    const int* values = lanes.values(subaxis);
    subaxis.shared = min_stride;
    if (*std::max_element(values, values + warp) > 0) {
      int fewest = warp + 1;
      for (int stride = min_stride; stride < min_stride + 8 * chunk && fewest > 1;
           stride += chunk) {
        int moved[warp];
        for (int lane = 0; lane < warp; ++lane)
          moved[lane] = addresses[lane] + values[lane] * stride;
        const int conflicts = bank_conflicts(moved);
        if (conflicts < fewest) subaxis.shared = stride;
        fewest = min(fewest, conflicts);
      }
    }
    add(subaxis);
    span += (subaxis.extent - 1) * subaxis.shared;
  }
  return span;
}

Places places_of(const Selection& subaxes, int64_t TiledSubaxis::* global) {
  Places places;
  for (const TiledSubaxis* subaxis : subaxes) {
    places.append(subaxis->extent,
                  place_of(global == nullptr ? 0 : subaxis->*global, subaxis->shared));
  }
  return places;
}

/// Whether every tile begins at a multiple of 16 bytes, and so does every input row in it.
bool reads_are_aligned(const Layout& layout, const TiledPlan& plan, const Selection& rows) {
  uint64_t bits = layout.from_alignment;
  for (const TiledSubaxis* subaxis : rows) bits |= subaxis->from;
  for (const GridAxis& axis : std::span(plan.grid, plan.grid_rank)) {
    bits |= axis.step * axis.from | axis.last_start * axis.from;
  }
  return bits % chunk == 0;
}

/// Lists the indices, along the overlapping axes, of the elements that the subaxes reach. A subaxis
/// belongs to an axis if its output stride lies within that axis's part of the tile.
Places indices_of(const Selection& subaxes, const TiledPlan& plan, const Overlaps& overlaps) {
  Places places;
  for (const TiledSubaxis* subaxis : subaxes) {
    int steps[2] = {};
    for (int k = 0; k < 2 && overlaps.axes[k] >= 0; ++k) {
      const GridAxis& axis = plan.grid[overlaps.axes[k]];
      if (subaxis->to <= axis.to * (axis.step - 1)) steps[k] = subaxis->to / axis.to;
    }
    places.append(subaxis->extent, place_of(steps[1], steps[0]));
  }
  return places;
}

Overlaps overlaps_of(const TiledPlan& plan, const Selection& rows, const Selection& columns) {
  Overlaps overlaps;
  for (int k = 0, found = 0; k < plan.grid_rank; ++k) {
    const GridAxis& axis = plan.grid[k];
    const int64_t length = int64_t{axis.tiles.value - 1} * axis.step - axis.last_start;
    if (length == 0) continue;
    overlaps.axes[found] = k;
    overlaps.lengths[found++] = static_cast<int>(length);
  }
  overlaps.rows = indices_of(rows, plan, overlaps);
  overlaps.columns = indices_of(columns, plan, overlaps);
  return overlaps;
}

bool allows(const Layout& layout, const Tile& tile, Store store) {
  if (store == Store::element) return true;
  if (layout.axes[0].to != 1) return false;
  if (store == Store::shifted) return layout.to_size <= 4;
  return tile.write.alignment >= chunk && tile.write.length * layout.to_size % chunk == 0;
}

}  // namespace

std::optional<TiledPlan> tiled_plan(const Layout& layout, const Tile& tile,
                                    const TiledOptions& options, Overlaps* overlaps) {
  const bool whole_elements =
      layout.from_alignment >= layout.from_size && layout.to_alignment >= layout.to_size;
  if (!whole_elements || tile.count > INT32_MAX / 2 || tile.volume > 1 << Places::max_subaxes ||
      !allows(layout, tile, options.store)) {
    return std::nullopt;
  }
  TiledPlan plan;
  plan.store = options.store;
  plan.threads = options.threads;
  plan.bounds = input_bounds(layout);
  plan.resident_blocks = options.resident_blocks;
  for (const TileAxis& axis : tile_axes_of(layout, tile, options.order)) {
    plan.tiles *= axis.tiles;
    plan.grid[plan.grid_rank++] = {FastDivmod(axis.tiles), static_cast<uint32_t>(axis.tile_extent),
                                   axis.last_start, axis.from, axis.to};
  }

  TiledSubaxes subaxes;
  subaxes.reserve(Places::max_subaxes);
  for (int k = 0; k < layout.rank; ++k) {
    const Axis& axis = layout.axes[k];
    if (tile.extents[k] == 1) continue;
    subaxes.push_back({tile.extents[k], axis.from * layout.from_size, axis.to * layout.to_size});
  }
  const int width = width_of(options.store, layout.to_size);
  const int columns = mark_write_row(subaxes, layout, width, options.row_length);
  plan.to_step = layout.axes[0].to * layout.to_size;
  plan.stores = ceil_div(columns + (options.store == Store::shifted ? width - 1 : 0), width);
  plan.row_threads = FastDivmod(min(plan.stores, plan.threads));
  plan.rows_at_once = plan.threads / static_cast<int>(plan.row_threads.value);

  Selection by_output(subaxes.size());
  std::ranges::transform(subaxes, by_output.begin(),
                         [](TiledSubaxis& subaxis) { return &subaxis; });
  Selection by_input = by_output;
  std::ranges::sort(by_input, {}, [](const TiledSubaxis* subaxis) {
    return static_cast<uint64_t>(std::abs(subaxis->from) - 1);
  });
  plan.from_step = by_input.empty() ? layout.from_size : by_input[0]->from;
  plan.chunked = plan.from_step == layout.from_size;
  const int read_length = mark_read_row(by_input, plan.from_step, layout.from_size);
  plan.read_bytes = read_length * layout.from_size;

  const Selection read_rows = select(by_input, &TiledSubaxis::in_read_row, false);
  const Selection write_rows = select(by_input, &TiledSubaxis::in_write_row, false);
  const Selection column_subaxes = select(by_output, &TiledSubaxis::in_write_row, true);
  const bool ragged = plan.chunked && !reads_are_aligned(layout, plan, read_rows);
  const int row_span = plan.read_bytes + (ragged ? chunk - layout.from_size : 0);
  plan.loads = FastDivmod(plan.chunked ? ceil_div(row_span, chunk) : read_length);
  const Lanes lanes(subaxes, column_subaxes, write_rows, width,
                    static_cast<int>(plan.row_threads.value));
  const int span = lay_out(subaxes, lanes, row_span, plan.chunked);

  plan.reads = places_of(read_rows, &TiledSubaxis::from);
  plan.writes = places_of(write_rows, &TiledSubaxis::to);
  plan.columns = places_of(column_subaxes, nullptr);
  plan.origin_at = round_up(span, chunk);
  plan.reads_at = plan.origin_at + chunk;
  plan.writes_at = plan.reads_at + plan.reads.count * static_cast<int>(sizeof(Place));
  plan.columns_at =
      round_up(plan.writes_at + plan.writes.count * static_cast<int>(sizeof(Place)), chunk);
  plan.shared_bytes = plan.columns_at + columns * static_cast<int>(sizeof(uint16_t));
  if (plan.shared_bytes > max_shared_bytes) return std::nullopt;
  if (overlaps != nullptr) *overlaps = overlaps_of(plan, write_rows, column_subaxes);
  return plan;
}

}  // namespace plait::detail::permutation
