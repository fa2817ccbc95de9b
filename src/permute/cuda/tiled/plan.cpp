#include "permute/cuda/tiled/plan.hpp"

#include <algorithm>
#include <cstdlib>

namespace plait::detail::permutation {
namespace {

/// An axis of a tile, or a factor of one. Strides count bytes.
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

void split(TiledSubaxes& digits, size_t place, int low) {
  TiledSubaxis& digit = digits[place];
  if (low == 1 || low == digit.extent) return;
  TiledSubaxis high = digit;
  high.extent /= low;
  high.from *= low;
  high.to *= low;
  digit.extent = low;
  digits.insert(digits.begin() + static_cast<int>(place) + 1, high);
}

/// Marks the digits of an output row: the run, or an equal part of a long one. Returns its length.
int mark_write_row(TiledSubaxes& digits, const Layout& layout, int width, int least) {
  const int64_t step = layout.axes[0].to * layout.to_size;
  const int unit = max(sector / layout.to_size, width);
  int length = 1;
  for (size_t d = 0; d < digits.size() && digits[d].to == length * step; ++d) {
    if (length >= least && length % width == 0) break;
    const int extent = digits[d].extent;
    if (length < width && width % length == 0 && extent % (width / length) == 0) {
      split(digits, d, width / length);
    } else {
      for (int low = max(ceil_div(least, length), 2); 2 * low <= extent; ++low) {
        if (length * low % unit != 0 || extent % low != 0) continue;
        split(digits, d, low);
        break;
      }
    }
    length *= digits[d].extent;
    digits[d].in_write_row = true;
    digits[d].across_lanes = length > width;
  }
  return length;
}

/// Marks the digits of an input row, which is packed in shared memory. It ends early where padding
/// may be needed. Returns its length.
int mark_read_row(const Selection& by_input, int64_t step, int size) {
  int length = 1;
  for (TiledSubaxis* digit : by_input) {
    if (digit->from != length * step) break;
    if (length * size >= 64 && digit->across_lanes) break;
    digit->in_read_row = true;
    digit->shared = length * size;
    length *= digit->extent;
  }
  return length;
}

Selection select(const Selection& digits, bool TiledSubaxis::* flag, bool wanted) {
  Selection chosen = digits;
  std::erase_if(chosen, [&](const TiledSubaxis* digit) { return digit->*flag != wanted; });
  return chosen;
}

/// The digit that each lane of a warp has, in its first read of shared memory.
class Lanes {
 public:
  Lanes(const TiledSubaxes& digits, const Selection& columns, const Selection& rows, int width,
        int row_threads)
      : first_(digits.data()) {
    for (int lane = 0; lane < warp; ++lane) {
      spread(lane, lane % row_threads * width, columns);
      spread(lane, lane / row_threads, rows);
    }
  }

  const int* values(const TiledSubaxis& digit) const { return values_[&digit - first_]; }

 private:
  void spread(int lane, int index, const Selection& digits) {
    for (const TiledSubaxis* digit : digits) {
      if (index == 0) return;
      values_[digit - first_][lane] = index % digit->extent;
      index /= digit->extent;
    }
  }

  const TiledSubaxis* first_;
  int values_[Places::max_digits][warp] = {};
};

/// Gives the digits outside an input row their strides in shared memory, and returns the bytes
/// used. For chunks, a stride equals the global one modulo 16, so that aligned chunks stay aligned
/// however the rows begin. Multiples of 16 are added to spread a warp over the banks.
int lay_out(TiledSubaxes& digits, const Lanes& lanes, int row_span, bool chunked) {
  int addresses[warp] = {};
  const auto add = [&](const TiledSubaxis& digit) {
    const int* values = lanes.values(digit);
    for (int lane = 0; lane < warp; ++lane) addresses[lane] += values[lane] * digit.shared;
  };
  for (const TiledSubaxis& digit : digits) {
    if (digit.in_read_row) add(digit);
  }
  int span = row_span;
  for (TiledSubaxis& digit : digits) {
    if (digit.in_read_row) continue;
    const int least = span + static_cast<int>(((chunked ? digit.from : 0) - span) & (chunk - 1));
    const int* values = lanes.values(digit);
    digit.shared = least;
    if (*std::max_element(values, values + warp) > 0) {
      int fewest = warp + 1;
      for (int stride = least; stride < least + 8 * chunk && fewest > 1; stride += chunk) {
        int moved[warp];
        for (int lane = 0; lane < warp; ++lane)
          moved[lane] = addresses[lane] + values[lane] * stride;
        const int conflicts = bank_conflicts(moved);
        if (conflicts < fewest) digit.shared = stride;
        fewest = min(fewest, conflicts);
      }
    }
    add(digit);
    span += (digit.extent - 1) * digit.shared;
  }
  return span;
}

Places places_of(const Selection& digits, int64_t TiledSubaxis::* global) {
  Places places;
  for (const TiledSubaxis* digit : digits) {
    places.append(digit->extent, place_of(global == nullptr ? 0 : digit->*global, digit->shared));
  }
  return places;
}

/// Whether every tile begins at a multiple of 16 bytes, and so does every input row in it.
bool reads_are_aligned(const Layout& layout, const TiledPlan& plan, const Selection& rows) {
  uint64_t bits = layout.from_alignment;
  for (const TiledSubaxis* digit : rows) bits |= digit->from;
  for (const GridAxis& axis : std::span(plan.grid, plan.grid_rank)) {
    bits |= axis.step * axis.from | axis.last_start * axis.from;
  }
  return bits % chunk == 0;
}

bool allows(const Layout& layout, const Tile& tile, Store store) {
  if (store == Store::element) return true;
  if (layout.axes[0].to != 1) return false;
  if (store == Store::shifted) return layout.to_size <= 4;
  return tile.write.alignment >= chunk && tile.write.length * layout.to_size % chunk == 0;
}

}  // namespace

std::optional<TiledPlan> tiled_plan(const Layout& layout, const Tile& tile,
                                    const TiledOptions& options) {
  const bool whole_elements =
      layout.from_alignment >= layout.from_size && layout.to_alignment >= layout.to_size;
  if (!whole_elements || tile.count > INT32_MAX / 2 || tile.volume > 1 << Places::max_digits ||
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

  TiledSubaxes digits;
  digits.reserve(Places::max_digits);
  for (int k = 0; k < layout.rank; ++k) {
    const Axis& axis = layout.axes[k];
    if (tile.extents[k] == 1) continue;
    digits.push_back({tile.extents[k], axis.from * layout.from_size, axis.to * layout.to_size});
  }
  const int width = width_of(options.store, layout.to_size);
  const int columns = mark_write_row(digits, layout, width, options.row_length);
  plan.to_step = layout.axes[0].to * layout.to_size;
  plan.stores = ceil_div(columns + (options.store == Store::shifted ? width - 1 : 0), width);
  plan.row_threads = FastDivmod(min(plan.stores, plan.threads));
  plan.rows_at_once = plan.threads / static_cast<int>(plan.row_threads.value);

  Selection by_output(digits.size());
  std::ranges::transform(digits, by_output.begin(), [](TiledSubaxis& digit) { return &digit; });
  Selection by_input = by_output;
  std::ranges::sort(by_input, {}, [](const TiledSubaxis* digit) {
    return static_cast<uint64_t>(std::abs(digit->from) - 1);
  });
  plan.from_step = by_input.empty() ? layout.from_size : by_input[0]->from;
  plan.chunked = plan.from_step == layout.from_size;
  const int read_length = mark_read_row(by_input, plan.from_step, layout.from_size);
  plan.read_bytes = read_length * layout.from_size;

  const Selection read_rows = select(by_input, &TiledSubaxis::in_read_row, false);
  const Selection write_rows = select(by_input, &TiledSubaxis::in_write_row, false);
  const Selection column_digits = select(by_output, &TiledSubaxis::in_write_row, true);
  const bool ragged = plan.chunked && !reads_are_aligned(layout, plan, read_rows);
  const int row_span = plan.read_bytes + (ragged ? chunk - layout.from_size : 0);
  plan.loads = FastDivmod(plan.chunked ? ceil_div(row_span, chunk) : read_length);
  const Lanes lanes(digits, column_digits, write_rows, width,
                    static_cast<int>(plan.row_threads.value));
  const int span = lay_out(digits, lanes, row_span, plan.chunked);

  plan.reads = places_of(read_rows, &TiledSubaxis::from);
  plan.writes = places_of(write_rows, &TiledSubaxis::to);
  plan.columns = places_of(column_digits, nullptr);
  plan.origin_at = round_up(span, chunk);
  plan.reads_at = plan.origin_at + chunk;
  plan.writes_at = plan.reads_at + plan.reads.count * static_cast<int>(sizeof(Place));
  plan.columns_at =
      round_up(plan.writes_at + plan.writes.count * static_cast<int>(sizeof(Place)), chunk);
  plan.shared_bytes = plan.columns_at + columns * static_cast<int>(sizeof(uint16_t));
  if (plan.shared_bytes > max_shared_bytes) return std::nullopt;
  return plan;
}

DirectPlan direct_plan(const Layout& layout) {
  DirectPlan plan;
  plan.count = layout.count();
  plan.rank = layout.rank;
  std::transform(layout.axes, layout.axes + layout.rank, plan.digits, [&](const Axis& axis) {
    return DirectPlan::TiledSubaxis{FastDivmod(min<int64_t>(axis.extent, INT32_MAX)), axis.extent,
                                    axis.from * layout.from_size, axis.to * layout.to_size};
  });
  return plan;
}

}  // namespace plait::detail::permutation
