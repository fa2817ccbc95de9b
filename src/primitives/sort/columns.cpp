// The driver of the column sort, an LSD radix sort: it cuts the keys into digits, and runs one
// stable partition for each.
#include "primitives/sort/columns.hpp"

#include <algorithm>
#include <bit>

#include "primitives/sort/tuning.hpp"

namespace plait::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "an int64's first unit is its low half");

/// Cuts the keys into digits, least significant first. No digit crosses a 32-bit unit.
std::vector<SortStep> steps_of(const std::vector<SortKey>& keys) {
  std::vector<SortStep> steps;
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const int end = key->shift + key->bits;
    for (int shift = key->shift; shift < end; shift += steps.back().digit.bits) {
      steps.push_back({key->column, RadixDigit::lowest(shift, shift < 32 ? min(end, 32) : end,
                                                       RadixPass::digit_bits)});
    }
  }
  return steps;
}

RadixPass::Payload payload_of(const Column& from, const HeldColumn* to, int unit) {
  return {static_cast<const char*>(from.data) + 4 * unit,
          to != nullptr ? static_cast<char*>(to->mutable_data()) + 4 * unit : nullptr, from.stride,
          static_cast<uint8_t>(to != nullptr ? to->stride : 0), from.size == 2};
}

/// Partitions the columns for which `moves` is true by the step's digit. Each is written to its
/// spare, and the two are then swapped.
template <class Moves>
void split(const Operation& op, int64_t rows, const SortStep& step,
           std::vector<HeldColumn>& columns, std::vector<HeldColumn>& spare, uint64_t* scratch,
           const Moves& moves) {
  const int key_unit = step.digit.shift / 32;
  RadixPass pass{rows,
                 step.digit.shift % 32,
                 (1U << step.digit.bits) - 1,
                 1,
                 {payload_of(columns[step.column], nullptr, key_unit)}};
  for (int c = 0; c < static_cast<int>(columns.size()); ++c) {
    if (!moves(c)) continue;
    if (!spare[c].owner || spare[c].size != size_of(columns[c].dtype)) {
      spare[c] = {};
      spare[c] = HeldColumn(op, columns[c].dtype, rows);
    }
    for (int unit = 0; unit < spare[c].units(); ++unit) {
      const bool is_key = c == step.column && unit == key_unit;
      pass.payloads[is_key ? 0 : pass.num_payloads++] = payload_of(columns[c], &spare[c], unit);
    }
    std::swap(columns[c], spare[c]);
  }
  PLAIT_ON_DEVICE(radix_pass, op, pass, scratch);
}

/// Runs every step. A column that is not kept stops moving once no later step reads it.
void run_steps(const Operation& op, int64_t rows, std::vector<HeldColumn>& columns, int kept,
               const std::vector<SortStep>& steps) {
  std::vector<HeldColumn> spare(columns.size());
  const auto scratch = op.scratch<uint64_t>(PLAIT_ON_DEVICE(radix_scratch_words, op, rows));
  // A CPU does better to split by the leading digit, and to sort each part in its cache.
  if (!op.device().is_cuda() && rows >= sort_tuning::cpu_min_msd_rows && steps.size() > 1 &&
      steps.back().digit.bits >= sort_tuning::cpu_min_msd_bits) {
    split(op, rows, steps.back(), columns, spare, scratch.data(), [](int) { return true; });
    spare = std::vector<HeldColumn>(columns.size());
    if (cpu::sort_parts(op, rows, columns, kept, steps)) return;
  }
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    split(op, rows, *step, columns, spare, scratch.data(), [&](int c) {
      return c < kept ||
             std::any_of(
                 step + 1, steps.end(), [&](const SortStep& later) { return later.column == c; });
    });
  }
}

}  // namespace

void sort_columns(const Operation& op, int64_t rows, std::vector<HeldColumn>& columns, int kept,
                  const std::vector<SortKey>& keys) {
  const std::vector<SortStep> steps = steps_of(keys);
  if (rows > 1 && !steps.empty()) run_steps(op, rows, columns, kept, steps);
  columns.resize(kept);
}

}  // namespace plait::detail
