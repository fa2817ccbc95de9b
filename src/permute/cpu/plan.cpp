#include "permute/cpu/plan.hpp"

#include <algorithm>
#include <cstdlib>

namespace plait::detail::permutation {
namespace {

/// An axis of a tile. Strides count bytes.
struct CpuSubaxis {
  int extent;
  int64_t from;
  int64_t to;
  int64_t buffer;
};

using CpuSubaxes = std::vector<CpuSubaxis>;

/// Every offset that the digits reach, the first digit fastest.
CpuPlan::Table table_of(std::span<const CpuSubaxis> digits, int64_t CpuSubaxis::* stride) {
  CpuPlan::Table table{0};
  for (const CpuSubaxis& digit : digits) {
    const size_t count = table.size();
    table.resize(count * digit.extent);
    for (size_t i = count; i < table.size(); ++i) table[i] = table[i - count] + digit.*stride;
  }
  return table;
}

void sort_by_input(CpuSubaxes& digits) {
  std::ranges::sort(digits, {}, [](const CpuSubaxis& digit) { return std::abs(digit.from); });
}

/// Removes and returns the digit with this stride.
std::optional<CpuSubaxis> take(CpuSubaxes& digits, int64_t CpuSubaxis::* stride, int64_t value) {
  const auto found = std::ranges::find(digits, value, stride);
  if (found == digits.end()) return std::nullopt;
  const CpuSubaxis digit = *found;
  digits.erase(found);
  return digit;
}

/// Digits that are packed on one side.
struct Span {
  int64_t CpuSubaxis::* stride;
  int size;
  int length = 1;
  CpuSubaxes digits = {};

  bool grow(CpuSubaxes& others) {
    const auto next = take(others, stride, int64_t{length} * size);
    if (!next) return false;
    digits.push_back(*next);
    length *= next->extent;
    return true;
  }
};

// Each of these takes the digits of one move out of `digits`, or returns false.

bool plan_runs(CpuPlan& plan, CpuSubaxes& digits, int size) {
  const auto kept = take(digits, &CpuSubaxis::buffer, size);
  if (!kept || kept->from != size) return false;
  plan.load.length = kept->extent;
  return true;
}

bool plan_transpose(CpuPlan& plan, CpuSubaxes& digits, int size) {
  Span input{&CpuSubaxis::from, size};
  Span output{&CpuSubaxis::buffer, size};
  // Longer spans would only lengthen the tables.
  constexpr int enough = 256;
  while (true) {
    Span& shorter = input.length < output.length ? input : output;
    Span& longer = input.length < output.length ? output : input;
    if (!(shorter.length < enough && shorter.grow(digits)) &&
        !(longer.length < enough && longer.grow(digits))) {
      break;
    }
  }
  if (size == 16 || min(input.length, output.length) < 16 / size) return false;
  plan.load.length = output.length;
  plan.load.width = input.length;
  plan.sources = table_of(output.digits, &CpuSubaxis::from);
  plan.targets = table_of(input.digits, &CpuSubaxis::buffer);
  return true;
}

bool plan_interleave(CpuPlan& plan, CpuSubaxes& digits, int size) {
  const bool interleaves = plan.load.kind == LoadKind::interleave;
  int64_t CpuSubaxis::* woven = interleaves ? &CpuSubaxis::buffer : &CpuSubaxis::from;
  int64_t CpuSubaxis::* apart = interleaves ? &CpuSubaxis::from : &CpuSubaxis::buffer;
  const auto few = take(digits, woven, size);
  if (!few || few->extent > max(4, 16 / size - 1) || size == 16) return false;
  const auto many = take(digits, woven, int64_t{few->extent} * size);
  if (!many || (*many).*apart != size || many->extent < 16) return false;
  plan.load.width = few->extent;
  plan.load.length = many->extent;
  (interleaves ? plan.sources : plan.targets) = table_of({&*few, 1}, apart);
  return true;
}

bool plan_gather(CpuPlan& plan, CpuSubaxes& digits, int size) {
  constexpr int most = 1024;
  Span output{&CpuSubaxis::buffer, size};
  while (!digits.empty() && output.length * int64_t{digits[0].extent} <= most) {
    if (!output.grow(digits)) break;
  }
  plan.load.length = output.length;
  plan.sources = table_of(output.digits, &CpuSubaxis::from);
  return true;
}

bool plan_move(CpuPlan& plan, CpuSubaxes& digits, int size) {
  switch (plan.load.kind) {
    case LoadKind::runs: return plan_runs(plan, digits, size);
    case LoadKind::transpose: return plan_transpose(plan, digits, size);
    case LoadKind::gather: return plan_gather(plan, digits, size);
    default: return plan_interleave(plan, digits, size);
  }
}

void plan_starts(CpuPlan& plan, CpuSubaxes& digits) {
  sort_by_input(digits);
  plan.load.repeats = 1;
  if (!digits.empty()) {
    const auto longest = std::ranges::max_element(digits, {}, &CpuSubaxis::extent);
    plan.load.repeats = longest->extent;
    plan.load.repeat_source = longest->from;
    plan.load.repeat_target = longest->buffer;
    digits.erase(longest);
  }
  plan.start_sources = table_of(digits, &CpuSubaxis::from);
  plan.start_targets = table_of(digits, &CpuSubaxis::buffer);
}

void plan_reads(CpuPlan& plan, CpuSubaxes digits, int size) {
  Span run{&CpuSubaxis::from, size};
  while (run.grow(digits)) continue;
  plan.read_bytes = int64_t{run.length} * size;
  sort_by_input(digits);
  if (plan.read_bytes >= cache_line) plan.reads = table_of(digits, &CpuSubaxis::from);
}

}  // namespace

TileCosts cpu_tile_costs() {
  return {.max_bytes = 256 << 10,
          .max_runs = 8192,
          .per_tile = 1000,
          .per_tile_byte = 0,
          .per_read = 128,
          .per_write = 128,
          .per_split_read = 64,
          .per_split_write = 256,
          .line_bytes = cache_line};
}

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

  CpuSubaxes digits;
  size_t run_digits = 0;
  int64_t stride = size;
  for (int k = 0; k < layout.rank; ++k) {
    if (k == tile.write.axes) stride = plan.pitch;
    if (tile.extents[k] == 1) continue;
    const Axis& axis = layout.axes[k];
    digits.push_back({tile.extents[k], axis.from * size, axis.to * layout.to_size, stride});
    stride *= tile.extents[k];
    run_digits += k < tile.write.axes ? 1 : 0;
  }
  CpuSubaxes others = digits;
  if (!plan_move(plan, others, size)) return std::nullopt;
  plan_starts(plan, others);
  plan.writes = table_of(std::span(digits).subspan(run_digits), &CpuSubaxis::to);

  // A smaller result is better left in the cache for its reader.
  constexpr int64_t min_streamed_bytes = 8 << 20;
  plan.streaming = layout.count() >= min_streamed_bytes / layout.to_size;
  if (plan.streaming) plan_reads(plan, digits, size);
  plan.tiles = tile.count;
  plan.grid = tile_axes_of(layout, tile, {});
  return plan;
}

CpuPlan choose_cpu_plan(const Layout& layout) {
  const Tile tile = choose_tile(layout, cpu_tile_costs());
  for (const LoadKind kind :
       {LoadKind::runs, LoadKind::interleave, LoadKind::deinterleave, LoadKind::transpose}) {
    if (auto plan = cpu_plan(layout, tile, kind)) return std::move(*plan);
  }
  return *cpu_plan(layout, tile, LoadKind::gather);
}

}  // namespace plait::detail::permutation
