// Builds the tiles of a kernel map, from its rows in the order of their keys (conv/row_keys.hpp).
#include "conv/tiles.hpp"

#include <algorithm>

#include "conv/row_keys.hpp"
#include "primitives/loop_list.hpp"
#include "primitives/sort/rows.hpp"
#ifdef __CUDACC__
#include "primitives/sort/cuda/rows_plan.hpp"
#endif

namespace plait::detail::conv::PLAIT_BACKEND {
namespace {

bool is_small(const MapView& map) { return map.taps <= 8; }

/// Writes a row's masks and any sort key. It returns 1 if the row has an entry out of range.
template <class T>
struct DescribeRow {
  MapView map;
  uint32_t* masks;
  RowKeys row_keys;
  int32_t* keys;
  /// The map's keys begin here, after those of the maps before it.
  uint32_t first_key;

  PLAIT_INLINE int operator()(int64_t row) const {
    int bad = 0;
    uint32_t code = 0;
    for (int first = 0; first < map.taps; first += word_bits) {
      uint32_t& mask = masks[first / word_bits * map.rows + row];
      if (map.chunks == nullptr) mask = read_mask(row, first, bad);
      code |= row_keys.code_of(mask, first);
    }
    if (keys != nullptr) keys[row] = static_cast<int32_t>(first_key + row_keys.key_of(code));
    return bad;
  }

  PLAIT_INLINE uint32_t read_mask(int64_t row, int first_tap, int& bad) const {
    constexpr int batch = 9;  // loads in flight together
    const int64_t rows = map.rows;
    const T* entries = static_cast<const T*>(map.entries.data) + first_tap * rows + row;
    const auto inputs = static_cast<T>(map.inputs);
    const int last = min(map.taps - first_tap, word_bits) - 1;
    uint32_t mask = 0;
    for (int done = 0; done <= last; done += batch) {
      // Past the last tap, that one is read again.
      T loaded[batch];
      PLAIT_UNROLL
      for (int i = 0; i < batch; ++i) loaded[i] = entries[min(done + i, last) * rows];
      PLAIT_UNROLL
      for (int i = 0; i < batch; ++i) {
        bad |= static_cast<int>(loaded[i] < -1) | static_cast<int>(loaded[i] >= inputs);
        mask |= static_cast<uint32_t>(loaded[i] >= 0 && loaded[i] < inputs) << min(done + i, last);
      }
    }
    return mask;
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
  const SortProblem problem{
      one_cloud(keys, DType::int32, count, 1), {order, sizeof(int32_t)}, bounds};
#ifdef __CUDACC__
  SortPlan plan = plan_sort(count, usable_multiprocessors(op), limits_of(op.device()).shared_bytes);
  plan.buckets = 0;  // most rows share a few keys, which would overfill their buckets
  sort_rows(op, problem, plan);
#else
  sort_rows(op, problem);
#endif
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

  Totals with(const TileJob& job) const {
    const int bits = RowKeys(job.map).bits();
    if (bits == 0) return *this;
    return {rows + job.map.rows, pairs + job.tiles.pairs(), keys + (int64_t{1} << bits)};
  }
};

/// Fills tiles with one sort, in which each map has its own range of keys.
template <class T>
void fill_together(const Operation& op, std::span<OrderedJob> jobs, const Totals& all,
                   bool validate) {
  const auto scratch = op.scratch<int32_t>(2 * all.rows + all.pairs);
  int32_t* keys = scratch.data();
  int32_t* sorted = keys + all.rows;
  int32_t* schedule = sorted + all.rows;
  LoopList<DescribeRow<T>> loops;
  for (Totals before; OrderedJob& job : jobs) {
    const RowKeys row_keys(job.map);
    const bool is_sorted = row_keys.bits() > 0;
    const DescribeRow<T> describe{job.map, job.tiles.masks, row_keys,
                                  is_sorted ? keys + before.rows : nullptr,
                                  static_cast<uint32_t>(before.keys)};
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
  std::vector<TileJob> ordered(jobs.begin(), jobs.end());
  std::stable_partition(ordered.begin(), ordered.end(),
                        [](const TileJob& job) { return is_small(job.map); });
  for (const TileJob& job : ordered) {
    if (job.map.rows == 0) continue;
    if (totals.rows >= min_rows_for_own_sort && !is_small(job.map) && is_small(batch.back().map))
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
