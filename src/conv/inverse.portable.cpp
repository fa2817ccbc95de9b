// Lists the hits of a kernel map by tap, and inverts the map for the input gradient.
#include "conv/inverse.hpp"

#include "conv/cuda/ell_hits.hpp"
#include "primitives/loop_list.hpp"
#include "primitives/ranks.hpp"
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

/// Marks the hits of one tap in one run of targets.
struct MarkHits {
  TilesView tiles;
  HitIndex index;

  PLAIT_INLINE void operator()(int64_t i) const {
    if (i == tiles.taps * index.runs) {
      index.members[i] = 0;
      return;
    }
    const int64_t run = i / tiles.taps;
    const int64_t tap = i - run * tiles.taps;
    const uint32_t* masks = tiles.masks + tap / word_bits * tiles.rows + run * run_rows;
    const auto rows = static_cast<int>(min<int64_t>(tiles.rows - run * run_rows, run_rows));
    const auto bit = static_cast<int>(tap % word_bits);
    uint32_t members = 0;
    PLAIT_UNROLL_BY_8
    for (int row = 0; row < rows; ++row) members |= (masks[row] >> bit & 1U) << row;
    index.members[tap * index.runs + run] = members;
  }
};

/// Lists the hits of one target.
struct ListHits {
  TilesView tiles;
  HitIndex index;
  Hit* list;

  PLAIT_INLINE void operator()(int64_t row) const {
    const auto target = static_cast<int32_t>(row);
    const int32_t place = tiles.places[row];
    tiles.for_each_tap(row, [&](int tap) {
      list[index.place_of(tap, target)] = {tiles.input_at(place, tap), target};
    });
  }
};

int64_t runs_of(const TilesView& tiles) { return ceil_div<int64_t>(tiles.rows, run_rows); }

/// The entries of a map's `starts`.
int64_t starts_of(const TilesView& tiles) { return tiles.taps * runs_of(tiles) + 1; }

/// list_hits. `members` has room for as many words as the maps have starts.
HitLists list_with(const Operation& op, std::span<const TileJob> maps, std::span<HitsView> views,
                   uint32_t* members) {
#ifdef __CUDACC__
  expect_waitable(op.name(), op.stream());
#endif
  std::vector<int64_t> firsts{0};
  for (const TileJob& job : maps) firsts.push_back(firsts.back() + starts_of(job.tiles));
  HitLists lists{.list = {}, .starts = op.result(DType::int64, {firsts.back()})};
  auto* starts = lists.starts.mutable_data<int64_t>();
  const auto index_of = [&](size_t i) {
    return HitIndex{runs_of(maps[i].tiles), starts + firsts[i], members + firsts[i]};
  };
  LoopList<MarkHits> marking;
  std::vector<int64_t> ends;
  for (size_t i = 0; i < maps.size(); ++i) {
    marking.add(starts_of(maps[i].tiles), {maps[i].tiles, index_of(i)});
    ends.push_back(firsts[i + 1] - 1);
  }
  marking.run(op);
  rank_counts(
      op, firsts.back() - 1, PLAIT_LAMBDA(int64_t i) { return popcount(members[i]); }, starts,
      ends);
  lists.list = op.result(DType::int32, {ends.back(), 2});
  auto* list = static_cast<Hit*>(lists.list.mutable_data());
  LoopList<ListHits> listing;
  std::vector<cuda::EllHits> in_ell_form;
  for (size_t i = 0; i < maps.size(); ++i) {
    if (maps[i].map.chunks != nullptr) {
      in_ell_form.push_back({maps[i].ell(), maps[i].tiles.taps, starts + firsts[i], list});
    } else {
      listing.add(maps[i].tiles.rows, {maps[i].tiles, index_of(i), list});
    }
    views[i] = {list, ends[i] - (i > 0 ? ends[i - 1] : 0), maps[i].tiles.taps,
                runs_of(maps[i].tiles), starts + firsts[i]};
  }
  listing.run(op);
#ifdef __CUDACC__
  list_ell_hits(op, in_ell_form);
#endif
  return lists;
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

HitLists list_hits(const Operation& op, std::span<const TileJob> maps, std::span<HitsView> views) {
  int64_t words = 0;
  for (const TileJob& job : maps) words += starts_of(job.tiles);
  return list_with(op, maps, views, op.scratch<uint32_t>(words).data());
}

Inverse invert(const Operation& op, const TilesView& forward, int64_t sources) {
  const int taps = forward.taps;
  Inverse inverse;
  const auto members = op.scratch<uint32_t>(starts_of(forward));
  const TileJob listed{{}, forward};
  inverse.lists = list_with(op, {&listed, 1}, {&inverse.hits, 1}, members.data());
  const HitIndex index{runs_of(forward), inverse.lists.starts.mutable_data<int64_t>(),
                       members.data()};
  inverse.mirrored = sources == forward.rows && is_mirrored(op, inverse.hits, index);
  if (inverse.mirrored) return inverse;

  const auto map = op.scratch<int32_t>(taps * sources);
  clear(op, map.data(), taps * sources);
  if (scatter_targets(op, inverse.hits, sources, map.data())) {
    inverse.next = op.result(DType::int32, {taps, forward.rows});
    chain_targets(op, inverse.hits, sources, forward.rows, map.data(),
                  inverse.next.mutable_data<int32_t>());
  }
  inverse.tiles = allocate_tiles(op, taps, sources);
  const TileJob job{{{map.data(), false}, taps, sources, forward.rows}, inverse.tiles.view};
  fill_tiles(op, {&job, 1}, false);
  op.context().synchronize();
  return inverse;
}

}  // namespace plait::detail::conv::PLAIT_BACKEND
