#include "permute/cpu/plan.hpp"

#include <algorithm>
#include <cstdlib>

namespace plait::detail::permutation {
namespace {

/// An axis of a tile. Strides count bytes.
struct Digit {
  int extent;
  int64_t from;
  int64_t to;
  int64_t buffer;
};

using Digits = std::vector<Digit>;

/// Every offset that the digits reach, the first digit fastest.
CpuPlan::Table table_of(std::span<const Digit> digits, int64_t Digit::* stride) {
  CpuPlan::Table table{0};
  for (const Digit& digit : digits) {
    const size_t count = table.size();
    table.resize(count * digit.extent);
    for (size_t i = count; i < table.size(); ++i) table[i] = table[i - count] + digit.*stride;
  }
  return table;
}

void sort_by_input(Digits& digits) {
  std::ranges::sort(digits, {}, [](const Digit& digit) { return std::abs(digit.from); });
}

/// Removes and returns the digit with this stride.
std::optional<Digit> take(Digits& digits, int64_t Digit::* stride, int64_t value) {
  const auto found = std::ranges::find(digits, value, stride);
  if (found == digits.end()) return std::nullopt;
  const Digit digit = *found;
  digits.erase(found);
  return digit;
}

/// Digits that are packed on one side.
struct Span {
  int64_t Digit::* stride;
  int size;
  int length = 1;
  Digits digits = {};

  bool grow(Digits& others) {
    const auto next = take(others, stride, int64_t{length} * size);
    if (!next) return false;
    digits.push_back(*next);
    length *= next->extent;
    return true;
  }
};

// Each of these takes the digits of one move out of `digits`, or returns false.

bool plan_runs(CpuPlan& plan, Digits& digits, int size) {
  const auto kept = take(digits, &Digit::buffer, size);
  if (!kept || kept->from != size) return false;
  plan.fill.length = kept->extent;
  return true;
}

bool plan_transpose(CpuPlan& plan, Digits& digits, int size) {
  Span input{&Digit::from, size};
  Span output{&Digit::buffer, size};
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
  if (size == 16 || lesser(input.length, output.length) < 16 / size) return false;
  plan.fill.length = output.length;
  plan.fill.width = input.length;
  plan.sources = table_of(output.digits, &Digit::from);
  plan.targets = table_of(input.digits, &Digit::buffer);
  return true;
}

bool plan_weave(CpuPlan& plan, Digits& digits, int size) {
  const bool interleaves = plan.fill.kind == Fill::interleave;
  int64_t Digit::* woven = interleaves ? &Digit::buffer : &Digit::from;
  int64_t Digit::* apart = interleaves ? &Digit::from : &Digit::buffer;
  const auto few = take(digits, woven, size);
  if (!few || few->extent > greater(4, 16 / size - 1) || size == 16) return false;
  const auto many = take(digits, woven, int64_t{few->extent} * size);
  if (!many || (*many).*apart != size || many->extent < 16) return false;
  plan.fill.width = few->extent;
  plan.fill.length = many->extent;
  (interleaves ? plan.sources : plan.targets) = table_of({&*few, 1}, apart);
  return true;
}

bool plan_gather(CpuPlan& plan, Digits& digits, int size) {
  constexpr int most = 1024;
  Span output{&Digit::buffer, size};
  while (!digits.empty() && output.length * int64_t{digits[0].extent} <= most) {
    if (!output.grow(digits)) break;
  }
  plan.fill.length = output.length;
  plan.sources = table_of(output.digits, &Digit::from);
  return true;
}

bool plan_move(CpuPlan& plan, Digits& digits, int size) {
  switch (plan.fill.kind) {
    case Fill::runs: return plan_runs(plan, digits, size);
    case Fill::transpose: return plan_transpose(plan, digits, size);
    case Fill::gather: return plan_gather(plan, digits, size);
    default: return plan_weave(plan, digits, size);
  }
}

void plan_starts(CpuPlan& plan, Digits& digits) {
  sort_by_input(digits);
  plan.fill.repeats = 1;
  if (!digits.empty()) {
    const auto longest = std::ranges::max_element(digits, {}, &Digit::extent);
    plan.fill.repeats = longest->extent;
    plan.fill.repeat_source = longest->from;
    plan.fill.repeat_target = longest->buffer;
    digits.erase(longest);
  }
  plan.start_sources = table_of(digits, &Digit::from);
  plan.start_targets = table_of(digits, &Digit::buffer);
}

void plan_reads(CpuPlan& plan, Digits digits, int size) {
  Span run{&Digit::from, size};
  while (run.grow(digits)) continue;
  plan.read_bytes = int64_t{run.length} * size;
  sort_by_input(digits);
  if (plan.read_bytes >= cache_line) plan.reads = table_of(digits, &Digit::from);
}

}  // namespace

TileCosts cpu_tile_costs() {
  return {.most_bytes = 256 << 10,
          .most_runs = 8192,
          .per_tile = 1000,
          .per_tile_byte = 0,
          .per_read = 128,
          .per_write = 128,
          .per_split_read = 64,
          .per_split_write = 256,
          .line_bytes = cache_line};
}

std::optional<CpuPlan> cpu_plan(const Layout& layout, const Tile& tile, Fill kind) {
  const int size = layout.from_size;
  CpuPlan plan;
  plan.fill.kind = kind;
  plan.fill.size = size;
  plan.write_length = tile.write.length;
  // An odd number of lines spreads a column over the cache's sets.
  const int64_t row_bytes = tile.write.length * size;
  plan.pitch = row_bytes < cache_line ? row_bytes
                                      : (ceil_div<int64_t>(row_bytes, cache_line) | 1) * cache_line;

  Digits digits;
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
  Digits others = digits;
  if (!plan_move(plan, others, size)) return std::nullopt;
  plan_starts(plan, others);
  plan.writes = table_of(std::span(digits).subspan(run_digits), &Digit::to);

  // A smaller result is better left in the cache for its reader.
  constexpr int64_t least_streamed_bytes = 8 << 20;
  plan.streaming = layout.count() >= least_streamed_bytes / layout.to_size;
  if (plan.streaming) plan_reads(plan, digits, size);
  plan.tiles = tile.count;
  plan.grid = tile_axes_of(layout, tile, {});
  return plan;
}

CpuPlan choose_cpu_plan(const Layout& layout) {
  const Tile tile = choose_tile(layout, cpu_tile_costs());
  for (const Fill kind : {Fill::runs, Fill::interleave, Fill::deinterleave, Fill::transpose}) {
    if (auto plan = cpu_plan(layout, tile, kind)) return std::move(*plan);
  }
  return *cpu_plan(layout, tile, Fill::gather);
}

}  // namespace plait::detail::permutation
