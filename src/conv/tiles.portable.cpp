// Builds the tiles of a kernel map. Rows are sorted by the bit mask of their taps, in Gray code
// order, so that the rows of a tile have similar taps.
#include "conv/tiles.hpp"

#include <algorithm>

#include "conv/tuning.hpp"
#include "primitives/loop_list.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::conv::PLAIT_BACKEND {
namespace {

/// A row's sort key has a bit for each tap or, in a larger kernel, for each run of taps.
constexpr int max_key_bits = 30;

constexpr int64_t rows_for_own_sort = 1 << 19;

/// A map with one tap is not sorted, since that would spare it next to nothing.
int key_bits_of(const MapView& map) { return map.taps > 1 ? min(map.taps, +max_key_bits) : 0; }

/// The few taps of a small kernel keep their own order in the key. It matters little there.
bool ranks_taps(const MapView& map) { return map.taps > 8; }

/// The place of `code` in the Gray sequence, where neighbours differ by one bit.
PLAIT_INLINE uint32_t gray_rank(uint32_t code) {
  for (int shift = 1; shift < word_bits; shift *= 2) code ^= code >> shift;
  return code;
}

/// Gives each tap its bit of the sort key, in three steps. The taps that are rarest in a sample of
/// rows get the highest bits: on a LiDAR scan that wastes a tenth less work than the taps' own
/// order.
struct AssignKeyBits {
  static constexpr int samplers = 32;
  static constexpr int samples = 16;
  enum Step : uint8_t { sample, add_up, rank };

  MapView map;
  int key_bits;
  Step step;
  /// The bit of each tap, followed by scratch.
  int32_t* bits;

  static int64_t words(const MapView& map) { return map.taps + (samplers + 1) * key_bits_of(map); }
  int64_t count() const {
    return step == sample ? key_bits * samplers : (step == add_up ? key_bits : map.taps);
  }

  PLAIT_INLINE void operator()(int64_t i) const {
    int32_t* totals = bits + map.taps;
    int32_t* tallies = totals + key_bits;
    int32_t hits = 0;
    if (step == sample) {
      const int64_t tap = ceil_div<int64_t>(i / samplers * map.taps, key_bits);
      PLAIT_UNROLL
      for (int64_t own = 0; own < samples; ++own) {
        const int64_t row =
            (i % samplers * samples + own) * map.rows / (int64_t{samplers} * samples);
        hits += map.entries[tap * map.rows + row] >= 0 ? 1 : 0;
      }
      tallies[i] = hits;
    } else if (step == add_up) {
      PLAIT_UNROLL
      for (int sampler = 0; sampler < samplers; ++sampler) hits += tallies[i * samplers + sampler];
      totals[i] = hits * word_bits + static_cast<int32_t>(i);  // all distinct
    } else {
      const int32_t own = totals[i * key_bits / map.taps];
      int commoner = 0;
      for (int run = 0; run < key_bits; ++run) commoner += totals[run] > own ? 1 : 0;
      bits[i] = 1 << commoner;
    }
  }
};

/// Writes a row's masks and any sort key. It returns 1 if the row has an entry out of range.
template <class T>
struct DescribeRow {
  MapView map;
  uint32_t* masks;
  const int32_t* key_bits;
  int32_t* keys;
  /// The map's keys begin here, after those of the maps before it.
  uint32_t first_key;

  PLAIT_INLINE int operator()(int64_t row) const {
    constexpr int batch = 9;  // loads in flight together
    const int taps = map.taps;
    const int64_t rows = map.rows;
    const T* entries = static_cast<const T*>(map.entries.data) + row;
    const auto inputs = static_cast<T>(map.inputs);
    if (keys == nullptr) {  // there is one tap
      masks[row] = *entries >= 0 && *entries < inputs ? 1 : 0;
      return *entries < -1 || *entries >= inputs ? 1 : 0;
    }
    const int32_t* bits = key_bits;
    uint32_t code = 0;
    int bad = 0;
    for (int first = 0; first < taps; first += word_bits) {
      const int last = min(taps - first, word_bits) - 1;
      uint32_t mask = 0;
      for (int done = 0; done <= last; done += batch) {
        // Past the last tap, that one is read again.
        T loaded[batch];
        int32_t own_bits[batch];
        PLAIT_UNROLL
        for (int i = 0; i < batch; ++i) {
          loaded[i] = entries[(first + min(done + i, last)) * rows];
          own_bits[i] =
              bits != nullptr ? bits[first + min(done + i, last)] : 1 << min(done + i, last);
        }
        PLAIT_UNROLL
        for (int i = 0; i < batch; ++i) {
          const auto hit = static_cast<uint32_t>(loaded[i] >= 0 && loaded[i] < inputs);
          bad |= static_cast<int>(loaded[i] < -1) | static_cast<int>(loaded[i] >= inputs);
          mask |= hit << min(done + i, last);
          code |= (0 - hit) & own_bits[i];
        }
      }
      masks[first / word_bits * rows + row] = mask;
    }
    keys[row] = static_cast<int32_t>(first_key + gray_rank(code));
    return bad;
  }
};

[[noreturn]] void refuse_row(const Operation& op, const MapView& map, int64_t row) {
  for (int64_t tap = 0;; ++tap) {
    const int64_t at = tap * map.rows + row;
    const int64_t entry = map.entries.wide
                              ? op.read(static_cast<const int64_t*>(map.entries.data) + at)
                              : op.read(static_cast<const int32_t*>(map.entries.data) + at);
    if (entry < -1 || entry >= map.inputs || tap + 1 == map.taps) {
      op.fail("kernel_map entries must be -1 or a row below num_sources, ", map.inputs, ", got ",
              entry, " at [", tap, ", ", row, "]");
    }
  }
}

/// Sorts keys that lie below `end`.
void sort_keys(const Operation& op, const int32_t* keys, int64_t count, int64_t end,
               int32_t* order) {
  if (count == 0) return;
  Box bounds{};
  bounds.high[0] = end - 1;
  sort_rows(op, {{keys, DType::int32, 1, {{}, 1, count}}, {order, sizeof(int32_t)}, bounds});
}

/// Gives a pair of tiles its key for the schedule. The last pair, which may be short, gets the
/// highest.
struct RatePair {
  static constexpr int samples = 8;

  RowOrder order;
  TilesView tiles;
  /// How much of the key is the pair's lack of taps. The rest is the place where its rows lie.
  float load_share;
  int32_t* keys;

  PLAIT_INLINE void operator()(int64_t pair) const {
    if (pair + 1 == tiles.pairs()) {
      keys[pair] = schedule_keys - 1;
      return;
    }
    int32_t rows[samples];
    PLAIT_UNROLL
    for (int i = 0; i < samples; ++i) {
      rows[i] = order.sorted[pair * pair_rows + i * (pair_rows / samples)] - order.first_row;
    }
    uint32_t mask = 0;
    PLAIT_UNROLL
    for (const int32_t row : rows) mask |= tiles.masks[row];
    const int32_t middle = rows[samples / 2];
    const float place = static_cast<float>(middle) / static_cast<float>(tiles.rows);
    const float load =
        static_cast<float>(popcount(mask)) / static_cast<float>(min(tiles.taps, word_bits));
    const float key = place * (1 - load_share) + (1 - load) * load_share;
    keys[pair] = min(static_cast<int32_t>(key * (schedule_keys - 1)), schedule_keys - 2);
  }
};

/// Orders each map's pairs by where their rows lie, so that tiles which run at the same time gather
/// the same features and find them in the cache. On a GPU, pairs with many taps are moved forward,
/// so that none is still running long after the others. The fewer the pairs, the more that matters.
void schedule_tiles(const Operation& op, std::span<OrderedJob> jobs, int32_t* keys,
                    int32_t* schedule) {
#ifdef __CUDACC__
  const auto early_pairs =
      static_cast<float>(gpu_waves_by_load * limits_of(op.device()).multiprocessors);
#else
  const float early_pairs = 0;
#endif
  LoopList<RatePair> loops;
  std::vector<PairSort> sorts;
  for (OrderedJob& job : jobs) {
    const int64_t pairs = job.tiles.pairs();
    if (job.order.sorted == nullptr || pairs <= 2) continue;
    loops.add(pairs,
              {job.order, job.tiles, min(early_pairs / static_cast<float>(pairs), 1.0F), keys});
    sorts.push_back({keys, pairs, schedule});
    job.order.schedule = schedule;
    keys += pairs;
    schedule += pairs;
  }
  loops.run(op);
  sort_pairs(op, sorts);
}

/// What some maps take together, when they share a sort.
struct Totals {
  int64_t rows = 0;
  int64_t pairs = 0;
  int64_t keys = 0;
  int64_t words = 0;

  Totals with(const TileJob& job) const {
    if (key_bits_of(job.map) == 0) return *this;
    return {rows + job.map.rows, pairs + job.tiles.pairs(),
            keys + (int64_t{1} << key_bits_of(job.map)), words + AssignKeyBits::words(job.map)};
  }
};

/// Fills tiles with one sort, in which each map has its own range of keys.
template <class T>
void fill_together(const Operation& op, std::span<OrderedJob> jobs, const Totals& all,
                   bool validate) {
  const auto scratch = op.scratch<int32_t>(2 * all.rows + all.pairs + all.words);
  int32_t* keys = scratch.data();
  int32_t* sorted = keys + all.rows;
  int32_t* schedule = sorted + all.rows;
  int32_t* bits = schedule + all.pairs;
  for (const auto step : {AssignKeyBits::sample, AssignKeyBits::add_up, AssignKeyBits::rank}) {
    LoopList<AssignKeyBits> loops;
    for (Totals before; const OrderedJob& job : jobs) {
      const AssignKeyBits assign{job.map, key_bits_of(job.map), step, bits + before.words};
      if (ranks_taps(job.map)) loops.add(assign.count(), assign);
      before = before.with(job);
    }
    loops.run(op);
  }
  LoopList<DescribeRow<T>> loops;
  for (Totals before; OrderedJob& job : jobs) {
    const bool is_sorted = key_bits_of(job.map) > 0;
    const DescribeRow<T> describe{
        job.map, job.tiles.masks, ranks_taps(job.map) ? bits + before.words : nullptr,
        is_sorted ? keys + before.rows : nullptr, static_cast<uint32_t>(before.keys)};
    if (!validate) {
      loops.add(job.map.rows, describe);
    } else if (const Fault fault = first_fault(op, job.map.rows, describe)) {
      refuse_row(op, job.map, fault.place());
    }
    if (is_sorted) job.order = {sorted + before.rows, nullptr, static_cast<int32_t>(before.rows)};
    before = before.with(job);
  }
  loops.run(op);
  sort_keys(op, keys, all.rows, all.keys, sorted);
  schedule_tiles(op, jobs, keys, schedule);
  fill_gather_indices(op, jobs);
}

}  // namespace

void fill_tiles(const Operation& op, std::span<const TileJob> jobs, bool validate) {
  // The CPU gains nothing from a larger sort, and loses its cache.
  const size_t most_maps = op.device().is_cuda() ? gpu_maps_per_sort : 1;
  std::vector<OrderedJob> batch;
  Totals totals;
  const auto flush = [&] {
    if (batch.empty()) return;
    visit_index(batch[0].map.entries.wide ? DType::int64 : DType::int32,
                [&]<class T>(T) { fill_together<T>(op, batch, totals, validate); });
    batch.clear();
    totals = {};
  };
  // Small kernels have short keys. With many rows, the passes that they save repay a sort of their
  // own.
  std::vector<TileJob> ordered(jobs.begin(), jobs.end());
  std::stable_partition(ordered.begin(), ordered.end(),
                        [](const TileJob& job) { return !ranks_taps(job.map); });
  for (const TileJob& job : ordered) {
    if (job.map.rows == 0) continue;
    if (totals.rows >= rows_for_own_sort && ranks_taps(job.map) && !ranks_taps(batch.back().map))
      flush();
    const Totals more = totals.with(job);
    if (batch.size() == most_maps || max(more.rows, more.keys) > INT32_MAX ||
        (!batch.empty() && batch[0].map.entries.wide != job.map.entries.wide)) {
      flush();
    }
    batch.push_back({job, {}});
    totals = totals.with(job);
  }
  flush();
}

}  // namespace plait::detail::conv::PLAIT_BACKEND
