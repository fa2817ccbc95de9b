// Lists the hits of a kernel map by tap, and inverts the map for the input gradient.
#include "conv/inverse.hpp"

#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::conv::PLAIT_BACKEND {
namespace {

constexpr int run_rows = HitsView::run_rows;

/// Finds a hit's place in the list from its tap and target.
struct HitIndex {
  int64_t runs;
  int64_t* starts;
  /// [taps, runs]: a bit for each target of the run that has the tap.
  uint32_t* members;

  PLAIT_INLINE bool has(int tap, int32_t target) const {
    return (members[tap * runs + target / run_rows] >> target % run_rows & 1U) != 0;
  }
  PLAIT_INLINE int64_t place_of(int tap, int32_t target) const {
    const int64_t run = tap * runs + target / run_rows;
    return starts[run] + popcount(members[run] & ((1U << target % run_rows) - 1));
  }
};

void count_hits(const Operation& op, const TilesView& tiles, const HitIndex& index) {
  const int64_t count = tiles.taps * index.runs;
  for_each(
      op, count + 1, PLAIT_LAMBDA(int64_t i) {
        if (i == count) {
          index.starts[count] = 0;
          return;
        }
        const int64_t run = i / tiles.taps;
        const int64_t tap = i - run * tiles.taps;
        const uint32_t* masks = tiles.masks + tap / word_bits * tiles.rows + run * run_rows;
        const auto rows = static_cast<int>(min<int64_t>(tiles.rows - run * run_rows, run_rows));
        const auto bit = static_cast<int>(tap % word_bits);
        uint32_t members = 0;
        for (int row = 0; row < rows; ++row) members |= (masks[row] >> bit & 1U) << row;
        index.members[tap * index.runs + run] = members;
        index.starts[tap * index.runs + run] = popcount(members);
      });
  exclusive_scan(op, index.starts, count + 1);
}

void list_hits(const Operation& op, const TilesView& tiles, const HitIndex& index, Hit* list) {
  for_each(
      op, tiles.rows, PLAIT_LAMBDA(int64_t row) {
        const auto target = static_cast<int32_t>(row);
        const int32_t place = tiles.places[row];
        tiles.for_each_tap(row, [&](int tap) {
          list[index.place_of(tap, target)] = {tiles.input_at(place, tap), target};
        });
      });
}

PLAIT_INLINE int tap_of(const HitsView& hits, int64_t place) {
  const auto begun = [&](int64_t tap) { return hits.start(static_cast<int>(tap), 0) <= place; };
  return static_cast<int>(partition_point(1, hits.taps, begun)) - 1;
}

/// Whether each hit (source, target) of tap k has the hit (target, source) in tap K - 1 - k. It
/// checks the first half of the list, whose opposites are then the second half.
bool is_mirrored(const Operation& op, const HitsView& hits, const HitIndex& index) {
  return !first_fault(
      op, (hits.count + 1) / 2, PLAIT_LAMBDA(int64_t place)->int {
        const Hit hit = hits.list[place];
        const int tap = tap_of(hits, place);
        const int opposite = hits.taps - 1 - tap;
        if (hits.start(tap, 0) + hits.start(opposite + 1, 0) != hits.count ||
            hits.start(tap + 1, 0) + hits.start(opposite, 0) != hits.count ||
            !index.has(opposite, hit.source)) {
          return 1;
        }
        // Half of the middle tap proves nothing about its other half, so that is checked too.
        const Hit other = hits.list[hits.count - 1 - place];
        const bool paired = hits.list[index.place_of(opposite, hit.source)].source == hit.target &&
                            (tap != opposite ||
                             (index.has(tap, other.source) &&
                              hits.list[index.place_of(tap, other.source)].source == other.target));
        return paired ? 0 : 1;
      });
}

void clear(const Operation& op, int32_t* entries, int64_t count) {
  for_each(op, count, PLAIT_LAMBDA(int64_t i) { entries[i] = -1; });
}

/// Writes any one target of each source and tap to `map`. Returns whether some had several.
bool scatter_targets(const Operation& op, const HitsView& hits, int64_t sources, int32_t* map) {
  for_each(
      op, hits.count, PLAIT_LAMBDA(int64_t place) {
        const Hit hit = hits.list[place];
        int32_t* entry = map + tap_of(hits, place) * sources + hit.source;
#ifdef __CUDACC__
        *entry = hit.target;
#else
        __atomic_store_n(entry, hit.target, __ATOMIC_RELAXED);
#endif
      });
  return static_cast<bool>(first_fault(
      op, hits.count, PLAIT_LAMBDA(int64_t place)->int {
        const Hit hit = hits.list[place];
        return map[tap_of(hits, place) * sources + hit.source] == hit.target ? 0 : 1;
      }));
}

/// Puts the least target of each source and tap in `map`, and links the others in rising order.
void chain_targets(const Operation& op, const HitsView& hits, int64_t sources, int64_t targets,
                   int32_t* map, int32_t* next) {
  const auto scratch = op.scratch<int64_t>(2 * hits.count);
  int64_t* keys = scratch.data();
  int64_t* order = keys + hits.count;
  for_each(
      op, hits.count, PLAIT_LAMBDA(int64_t place) {
        keys[place] = tap_of(hits, place) * sources + hits.list[place].source;
      });
  sort_rows(op, {{keys, DType::int64, 1, {{}, 1, hits.count}}, {order, sizeof(int64_t)}});
  for_each(
      op, hits.count, PLAIT_LAMBDA(int64_t i) {
        const int64_t key = keys[order[i]];
        const int32_t target = hits.list[order[i]].target;
        if (i == 0 || keys[order[i - 1]] != key) map[key] = target;
        const bool last = i + 1 == hits.count || keys[order[i + 1]] != key;
        next[key / sources * targets + target] = last ? -1 : hits.list[order[i + 1]].target;
      });
}

}  // namespace

Inverse invert(const Operation& op, const TilesView& forward, int64_t sources) {
  op.context().synchronize();  // refuses a stream that is being captured, before queueing anything
  const int taps = forward.taps;
  const int64_t runs = ceil_div<int64_t>(forward.rows, run_rows);
  Inverse inverse;
  inverse.starts = op.result(DType::int64, {taps * runs + 1});
  const auto members = op.scratch<uint32_t>(taps * runs);
  const HitIndex index{runs, inverse.starts.mutable_data<int64_t>(), members.data()};
  count_hits(op, forward, index);
  const int64_t count = op.read(index.starts + taps * runs);
  inverse.list = op.result(DType::int32, {count, 2});
  auto* list = static_cast<Hit*>(inverse.list.mutable_data());
  list_hits(op, forward, index, list);
  inverse.hits = {list, count, taps, runs, index.starts};

  inverse.mirrored = sources == forward.rows && is_mirrored(op, inverse.hits, index);
  if (inverse.mirrored) return inverse;

  const auto map = op.scratch<int32_t>(taps * sources);
  clear(op, map.data(), taps * sources);
  if (scatter_targets(op, inverse.hits, sources, map.data())) {
    inverse.next = op.result(DType::int32, {taps, forward.rows});
    chain_targets(op, inverse.hits, sources, forward.rows, map.data(),
                  inverse.next.mutable_data<int32_t>());
  }
  inverse.tiles = make_tiles(op, {{map.data(), false}, taps, sources, forward.rows}, false);
  op.context().synchronize();
  return inverse;
}

}  // namespace plait::detail::conv::PLAIT_BACKEND
