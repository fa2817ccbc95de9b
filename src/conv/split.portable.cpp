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

template <class T>
void add_typed(const Operation& op, const OuterProduct& product, const PartialsView& partials) {
  using Sum = SumOf<T>;
  constexpr int batch = 16;  // loads in flight together
  const int64_t size = product.tap_size();
  const int taps = product.hits.taps;
  T* output = static_cast<T*>(product.output);
  for_each(
      op, taps * size, PLAIT_LAMBDA(int64_t i) {
        const int64_t tap = i / size;
        Sum total = 0;
        for (int64_t wave = 0; wave < partials.split.waves; ++wave) {
          const int32_t* slots = partials.first_slots + wave * (taps + 1) + tap;
          const Sum* sums = static_cast<const Sum*>(partials.sums) +
                            wave * partials.split.slots * size + (i - tap * size);
          const int last = slots[1];
          for (int first = slots[0]; first < last; first += batch) {
            Sum part = 0;
            PLAIT_UNROLL
            for (int slot = first; slot < first + batch; ++slot) {
              part += slot < last ? sums[slot * size] : Sum{0};
            }
            total += part;
          }
        }
        output[i] = static_cast<T>(total);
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

void add_partials(const Operation& op, const OuterProduct& product, const PartialsView& partials) {
  visit_floating(product.dtype, [&]<class T>(T) { add_typed<T>(op, product, partials); });
}

}  // namespace plait::detail::PLAIT_BACKEND
