// Plans split-K: it shares each wave's slots among the taps, in proportion to their hits.
#include "conv/split_k.hpp"

#include <algorithm>

#include "primitives/loops.hpp"
#ifdef __CUDACC__
#include "primitives/cuda/warp.cuh"
#endif

namespace plait::detail::conv::PLAIT_BACKEND {
namespace {

// A team plans one wave. It is a warp on a GPU, and one thread on the CPU.
#ifdef __CUDACC__
constexpr int team = warp_size;
#else
constexpr int team = 1;
#endif

template <class T>
PLAIT_INLINE T team_inclusive_sum(T value) {
#ifdef __CUDA_ARCH__
  value = warp_inclusive_sum(value);
#endif
  return value;
}

template <class T>
PLAIT_INLINE T team_sum(T value) {
#ifdef __CUDA_ARCH__
  value = __shfl_sync(all_lanes, warp_inclusive_sum(value), team - 1);
#endif
  return value;
}

void fill_slices(const Operation& op, const HitsView& hits, const PartialsView& partials) {
  const SplitK split = partials.split;
  for_each(
      op, int64_t{split.waves} * team, PLAIT_LAMBDA(int64_t i) {
        const auto member = static_cast<int>(i % team);
        const auto wave = static_cast<int>(i / team);
        const int64_t low = hits.runs * wave / split.waves;
        const int64_t high = hits.runs * (wave + 1) / split.waves;
        // A tap has at most one hit for each target, so these fit 32 bits.
        const auto count = [&](int tap) {
          return static_cast<uint32_t>(hits.start(tap, high) - hits.start(tap, low));
        };
        const auto slots_of = [&](int tap, uint32_t load) {
          return static_cast<int>((max(count(tap), 1U) - 1) / load + 1);
        };
        int64_t total = 0;
        for (int tap = member; tap < hits.taps; tap += team) total += count(tap);
        total = team_sum(total);

        // Bisect for the fewest hits in a slot, to within 1%, for which the slots suffice.
        const auto load_among = [&](int slots) {
          return static_cast<uint32_t>(min<int64_t>(total / max(slots, 1) + 1, INT32_MAX));
        };
        uint32_t load = load_among(split.slots - hits.taps);
        for (uint32_t less = load_among(split.slots); load - less > load / 128;) {
          const uint32_t middle = (less + load) / 2;
          int needed = 0;
          for (int tap = member; tap < hits.taps; tap += team) needed += slots_of(tap, middle);
          if (team_sum(needed) <= split.slots) {
            load = middle;
          } else {
            less = middle + 1;
          }
        }

        int32_t* first_slots = partials.first_slots + int64_t{wave} * (hits.taps + 1);
        if (member == 0) first_slots[0] = 0;
        int taken = 0;
        for (int tap = member; tap - member < hits.taps; tap += team) {
          const int own = tap < hits.taps ? slots_of(tap, load) : 0;
          const int first = taken + team_inclusive_sum(own) - own;
          taken += team_sum(own);
          if (tap >= hits.taps) continue;
          const int last = tap + 1 == hits.taps ? split.slots : first + own;
          first_slots[tap + 1] = last;
          SplitKSlice slice{hits.start(tap, low), hits.start(tap, high), 0, last - first};
          for (; slice.turn < slice.turns; ++slice.turn) {
            partials.split_slices[int64_t{wave} * split.slots + first + slice.turn] = slice;
          }
        }
      });
}

}  // namespace

Partials plan_split_k(const Operation& op, const Wgrad& product, SplitK split) {
  const int64_t sum_words =
      ceil_div<int64_t>(split.count() * product.tap_size() * size_of(sum_type(product.dtype)), 8);
  const int64_t slice_words = split.count() * int64_t{sizeof(SplitKSlice) / 8};
  const int64_t plan_words = slice_words + ceil_div(split.waves * (product.hits.taps + 1), 2);
  const bool is_kept = product.splits != nullptr;
  Array memory = op.scratch(DType::int64, {sum_words + (is_kept ? 0 : plan_words)});
  int64_t* plan = memory.mutable_data<int64_t>() + sum_words;
  bool is_planned = false;
  if (is_kept) {
    std::vector<PlannedSplit>& splits = *product.splits;
    const auto found = std::ranges::find_if(splits, [&](const PlannedSplit& known) {
      return known.hits == product.hits.starts && known.waves == split.waves &&
             known.slots == split.slots;
    });
    is_planned = found != splits.end();
    if (!is_planned) {
      splits.push_back(
          {product.hits.starts, split.waves, split.slots, op.scratch<int64_t>(plan_words)});
    }
    plan = (is_planned ? *found : splits.back()).memory.data();
  }
  const PartialsView view{split, reinterpret_cast<SplitKSlice*>(plan),
                          reinterpret_cast<int32_t*>(plan + slice_words), memory.mutable_data()};
  if (!is_planned) fill_slices(op, product.hits, view);
  return {std::move(memory), view};
}

}  // namespace plait::detail::conv::PLAIT_BACKEND
