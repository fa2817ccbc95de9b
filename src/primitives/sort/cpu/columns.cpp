// The radix passes of the column sort on the CPU, as a counting sort with write combining.
//
// A worker owns a chunk of rows. It orders one tile at a time in its cache, then copies each
// digit's run to where it belongs, so that memory sees runs and no single elements.
#include "primitives/sort/columns.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "primitives/cpu/parallel.hpp"
#include "primitives/sort/tuning.hpp"

namespace plait::detail::cpu {
namespace {

constexpr int radix = 1 << RadixPass::digit_bits;
constexpr int tile = sort_tuning::cpu_column_tile_rows;

/// One worker's memory. For each digit, `cursors` is the next place in the output and `begins` the
/// first in the ordered tile. `places` is each row's place in the tile, which `ordered` holds.
struct Workspace {
  std::array<int64_t, radix> cursors;
  std::array<uint32_t, radix + 1> begins;
  std::array<uint16_t, tile> places;
  std::array<uint32_t, tile> ordered;
};

int64_t num_chunks(const Operation& op, int64_t rows) {
  return min<int64_t>(op.threads(), ceil_div<int64_t>(rows, tile));
}

template <class Visit>
void visit_digits(const RadixPass& pass, int64_t begin, int64_t end, const Visit& visit) {
  const auto* keys = static_cast<const uint32_t*>(pass.payloads[0].from);
  const int64_t stride = pass.payloads[0].from_stride;
  const int shift = pass.shift;
  const uint32_t mask = pass.mask;
  for (int64_t i = begin; i < end; ++i) visit(i - begin, keys[i * stride] >> shift & mask);
}

template <class Unit>
void move_payload(const RadixPass::Payload payload, int digits, int64_t first, int count,
                  Workspace& space) {
  const Unit* from = static_cast<const Unit*>(payload.from) + first * payload.from_stride;
  for (int64_t i = 0; i < count; ++i)
    space.ordered[space.places[i]] = from[i * payload.from_stride];
  for (int digit = 0; digit < digits; ++digit) {
    Unit* to = static_cast<Unit*>(payload.to) + space.cursors[digit] * payload.to_stride;
    const uint32_t* run = space.ordered.data() + space.begins[digit];
    const int64_t length = space.begins[digit + 1] - space.begins[digit];
    if (payload.to_stride == 1) {
      std::copy_n(run, length, to);
    } else {
      for (int64_t i = 0; i < length; ++i) to[i * payload.to_stride] = run[i];
    }
  }
}

void move_tile(const RadixPass& pass, int64_t first, int count, Workspace& space) {
  const int digits = static_cast<int>(pass.mask) + 1;
  std::array<uint32_t, radix + 1> next{};
  visit_digits(pass, first, first + count, [&](int64_t, uint32_t digit) { ++next[digit]; });
  std::exclusive_scan(next.begin(), next.end(), space.begins.begin(), 0U);
  next = space.begins;
  visit_digits(pass, first, first + count,
               [&](int64_t i, uint32_t digit) { space.places[i] = next[digit]++; });
  for (int i = 0; i < pass.num_payloads; ++i) {
    const RadixPass::Payload& payload = pass.payloads[i];
    if (payload.to == nullptr) continue;
    (payload.half ? move_payload<uint16_t> : move_payload<uint32_t>)(payload, digits, first, count,
                                                                     space);
  }
  for (int d = 0; d < digits; ++d) space.cursors[d] += space.begins[d + 1] - space.begins[d];
}

/// Returns a function from i to the step's digit of row `first + i`.
auto digits_of(const std::vector<HeldColumn>& columns, const SortStep& step, int64_t first) {
  const int64_t stride = columns[step.column].stride;
  const uint32_t* units = static_cast<const uint32_t*>(columns[step.column].data) + first * stride +
                          step.digit.shift / 32;
  return [=, shift = step.digit.shift % 32, mask = (1U << step.digit.bits) - 1](int64_t i) {
    return units[i * stride] >> shift & mask;
  };
}

template <class Unit>
void reorder(Unit* units, int64_t stride, const uint32_t* order, int64_t count, uint32_t* spare) {
  for (int64_t i = 0; i < count; ++i) spare[i] = units[order[i] * stride];
  for (int64_t i = 0; i < count; ++i) units[i * stride] = spare[i];
}

/// Sorts the part's row numbers, and then moves each column once.
void sort_part(const std::vector<HeldColumn>& columns, int kept, const std::vector<SortStep>& steps,
               int64_t first, int64_t count, uint32_t* order, uint32_t* spare) {
  std::iota(order, order + count, 0U);
  for (auto step = steps.begin(); step + 1 != steps.end(); ++step) {
    const auto digit = digits_of(columns, *step, first);
    std::array<uint32_t, radix> next{};
    for (int64_t i = 0; i < count; ++i) ++next[digit(i)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (int64_t i = 0; i < count; ++i) spare[next[digit(order[i])]++] = order[i];
    std::swap(order, spare);
  }
  for (const HeldColumn& column : std::span(columns).first(kept)) {
    for (int unit = 0; unit < column.units(); ++unit) {
      const int64_t offset = first * column.stride + unit;
      if (column.size == 2) {
        reorder(static_cast<uint16_t*>(column.mutable_data()) + offset, 1, order, count, spare);
      } else {
        reorder(static_cast<uint32_t*>(column.mutable_data()) + offset, column.stride, order, count,
                spare);
      }
    }
  }
}

}  // namespace

bool sort_parts(const Operation& op, int64_t rows, const std::vector<HeldColumn>& columns, int kept,
                const std::vector<SortStep>& steps) {
  const auto leading = digits_of(columns, steps.back(), 0);
  std::array<int64_t, radix + 1> begins{};
  int64_t largest = 0;
  for (uint32_t part = 0; part < radix; ++part) {
    begins[part + 1] =
        partition_point(begins[part], rows, [&](int64_t i) { return leading(i) <= part; });
    largest = max(largest, begins[part + 1] - begins[part]);
  }
  const int workers = min(op.threads(), radix);
  if (largest > UINT32_MAX || largest * workers > rows) return false;
  const auto memory = op.scratch<uint32_t>(2 * largest * workers);
  parallel_tasks(workers, radix, [&](int64_t part, int worker) {
    uint32_t* order = memory.data() + 2 * largest * worker;
    const int64_t count = begins[part + 1] - begins[part];
    if (count > 1) sort_part(columns, kept, steps, begins[part], count, order, order + largest);
  });
  return true;
}

int64_t radix_scratch_words(const Operation& op, int64_t rows) {
  return num_chunks(op, rows) * static_cast<int64_t>(sizeof(Workspace) / 8);
}

void radix_pass(const Operation& op, const RadixPass& pass, uint64_t* scratch) {
  auto* spaces = reinterpret_cast<Workspace*>(scratch);
  const int64_t chunk = ceil_div(pass.rows, num_chunks(op, pass.rows));
  parallel_for(op.threads(), pass.rows, chunk, [&](int64_t begin, int64_t end) {
    auto& counts = spaces[begin / chunk].cursors;
    counts = {};
    visit_digits(pass, begin, end, [&](int64_t, uint32_t digit) { ++counts[digit]; });
  });
  int64_t total = 0;
  for (uint32_t digit = 0; digit <= pass.mask; ++digit) {
    for (int64_t c = 0; c * chunk < pass.rows; ++c) {
      total += std::exchange(spaces[c].cursors[digit], total);
    }
  }
  parallel_for(op.threads(), pass.rows, chunk, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += tile) {
      move_tile(pass, first, static_cast<int>(min<int64_t>(tile, end - first)),
                spaces[begin / chunk]);
    }
  });
}

}  // namespace plait::detail::cpu
