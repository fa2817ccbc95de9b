#include "conv/split.hpp"

#include "primitives/loops.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

void fill_shares(const Operation& op, const HitsView& hits, const PartialsView& partials) {
  const Split split = partials.split;
  // Several threads write one tap's shares.
  constexpr int writers = 16;
  for_each(
      op, int64_t{split.waves} * hits.taps * writers, PLAIT_LAMBDA(int64_t i) {
        const auto writer = static_cast<int>(i % writers);
        const auto tap = static_cast<int>(i / writers % hits.taps);
        const int64_t wave = i / writers / hits.taps;
        const int64_t low = hits.runs * wave / split.waves;
        const int64_t high = hits.runs * (wave + 1) / split.waves;
        int64_t before = 0;
        int64_t total = 0;
        for (int other = 0; other < hits.taps; ++other) {
          const int64_t count = hits.start(other, high) - hits.start(other, low);
          before += other < tap ? count : 0;
          total += count;
        }
        const int64_t begin = hits.start(tap, low);
        const int64_t end = hits.start(tap, high);
        const int64_t spare = split.slots - hits.taps;
        total = greater<int64_t>(total, 1);
        const auto first = static_cast<int>(tap + spare * before / total);
        const auto last = tap + 1 == hits.taps
                              ? split.slots
                              : static_cast<int>(tap + 1 + spare * (before + end - begin) / total);
        for (int slot = first + writer; slot < last; slot += writers) {
          partials.shares[wave * split.slots + slot] = {begin, end, slot - first, last - first};
        }
        if (writer != 0) return;
        int32_t* first_slots = partials.first_slots + wave * (hits.taps + 1);
        first_slots[tap + 1] = last;
        if (tap == 0) first_slots[0] = 0;
      });
}

}  // namespace

Partials share_out(const Operation& op, const OuterProduct& product, Split split) {
  const int64_t sum_bytes =
      8 *
      ceil_div<int64_t>(split.count() * product.tap_size() * size_of(sum_type(product.dtype)), 8);
  const int64_t share_bytes = split.count() * int64_t{sizeof(Share)};
  const int64_t slot_bytes = int64_t{sizeof(int32_t)} * split.waves * (product.hits.taps + 1);
  Array memory = op.scratch(DType::uint8, {sum_bytes + share_bytes + slot_bytes});
  auto* bytes = memory.mutable_data<uint8_t>();
  const PartialsView view{split, reinterpret_cast<Share*>(bytes + sum_bytes),
                          reinterpret_cast<int32_t*>(bytes + sum_bytes + share_bytes), bytes};
  fill_shares(op, product.hits, view);
  return {std::move(memory), view};
}

}  // namespace plait::detail::PLAIT_BACKEND
