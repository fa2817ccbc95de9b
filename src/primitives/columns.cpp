#include "primitives/columns.hpp"

#include <algorithm>
#include <bit>

#include "primitives/keys.hpp"

namespace plait::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "an int64's first unit is its low half");

struct Step {
  int column;
  /// Within one unit of the column.
  Digit digit;
};

std::vector<Step> steps_of(const std::vector<SortKey>& keys) {
  std::vector<Step> steps;
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const int end = key->shift + key->bits;
    for (int shift = key->shift; shift < end; shift += steps.back().digit.bits) {
      steps.push_back({key->column, Digit::lowest(shift, shift < 32 ? lesser(end, 32) : end,
                                                  RadixPass::digit_bits)});
    }
  }
  return steps;
}

RadixPass::Lane lane_of(const Column& from, const HeldColumn* to, int unit) {
  return {static_cast<const char*>(from.data) + 4 * unit,
          to != nullptr ? static_cast<char*>(to->mutable_data()) + 4 * unit : nullptr, from.stride,
          static_cast<uint8_t>(to != nullptr ? to->stride : 0), from.size == 2};
}

}  // namespace

void sort_columns(const Operation& op, int64_t rows, std::vector<HeldColumn>& columns, int kept,
                  const std::vector<SortKey>& keys) {
  const std::vector<Step> steps = rows > 1 ? steps_of(keys) : std::vector<Step>{};
  std::vector<HeldColumn> spare(columns.size());
  Scratch<uint64_t> scratch;
  if (!steps.empty())
    scratch = op.scratch<uint64_t>(PLAIT_ON_DEVICE(radix_scratch_words, op, rows));
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    const int key_unit = step->digit.shift / 32;
    RadixPass pass{rows,
                   step->digit.shift % 32,
                   (1U << step->digit.bits) - 1,
                   1,
                   {lane_of(columns[step->column], nullptr, key_unit)}};
    for (int c = 0; c < static_cast<int>(columns.size()); ++c) {
      const auto uses = [&](const Step& later) { return later.column == c; };
      if (c >= kept && std::none_of(step + 1, steps.end(), uses)) continue;
      if (!spare[c].owner || spare[c].size != size_of(columns[c].dtype)) {
        spare[c] = {};
        spare[c] = HeldColumn(op, columns[c].dtype, rows);
      }
      for (int unit = 0; unit < spare[c].units(); ++unit) {
        const bool is_key = c == step->column && unit == key_unit;
        pass.lanes[is_key ? 0 : pass.num_lanes++] = lane_of(columns[c], &spare[c], unit);
      }
      std::swap(columns[c], spare[c]);
    }
    PLAIT_ON_DEVICE(radix_pass, op, pass, scratch.data());
  }
  columns.resize(kept);
}

}  // namespace plait::detail
