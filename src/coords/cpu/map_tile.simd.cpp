// The kernel map of one tile, as a SIMD merge join (map_problem.hpp explains tiles and windows).
//
// One thread owns the tile, and a lane one probe. For each offset, a vector of probes at a time is
// merged with the window: two vectors of source keys are held in registers, and every lane searches
// them at once.
#include "coords/cpu/map_tile.hpp"

#include "primitives/cpu/box.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"

namespace plait::detail::coords::cpu {
namespace {

/// What each lane's probe found among two vectors of source keys.
template <class Key>
struct Matches {
  /// The index of the last key that is at most the probe.
  Vector<Key> place;
  /// All ones where that key equals the probe's.
  Vector<Key> equal;
};

/// Searches the two vectors of sorted `keys` for each probe.
template <class Key>
PLAIT_INLINE Matches<Key> match(const Key* keys, Vector<Key> probes) {
  Vector<Key> place{};
  if constexpr (has_look_up<Key>) {
    const Vector<Key> low = load(keys);
    const Vector<Key> high = load(keys + lanes<Key>);
    place = broadcast(keys[lanes<Key>]) > probes ? place : broadcast<Key>(lanes<Key>);
#pragma GCC unroll 4
    for (Key step = lanes<Key> / 2; step > 0; step /= 2) {
      place = look_up<Key>(low, high, place + step) > probes ? place : place + step;
    }
    return {place, look_up<Key>(low, high, place) == probes};
  } else {
    Vector<Key> equal = probes == keys[0];
    place += 2 * lanes<Key> - 1;
#pragma GCC unroll 8
    for (int i = 1; i < 2 * lanes<Key>; ++i) {
      place += keys[i] > probes;
      equal |= keys[i] == probes;
    }
    return {place, equal};
  }
}

/// Writes one offset's entries for `count` targets to `out`. window[0] is a sentinel below every
/// probe, and window[1] is the key of source row `first_row`.
template <class Key, class Index>
void merge(const Key* targets, int count, std::make_unsigned_t<Key> offset, const Key* window,
           int window_size, int64_t first_row, Index* out) {
  using Unsigned = std::make_unsigned_t<Key>;
  using Entries = Vector<Index, lanes<Key> * sizeof(Index)>;
  constexpr int span = 2 * lanes<Key>;
  const auto first_probe = static_cast<Key>(static_cast<Unsigned>(targets[0]) + offset);
  int64_t at =
      partition_point(1, window_size, [&](int64_t i) { return window[i] <= first_probe; }) - 1;
  for (int first = 0; first < count; first += lanes<Key>) {
    const auto probes = reinterpret_cast<Vector<Key>>(
        reinterpret_cast<Vector<Unsigned>>(load(targets + first)) + offset);
    const auto last =
        static_cast<Key>(static_cast<Unsigned>(targets[first + lanes<Key> - 1]) + offset);
    Vector<Key> found{};
    for (;; at += span - 1) {
      const Matches<Key> matches = match(window + at, probes);
      found = matches.equal ? matches.place + static_cast<Key>(at) : found;
      if (window[at + span - 1] > last) break;
    }
    // Advance the window. Counting the keys passed, unlike reading the last lane's match, does not
    // depend on the search, so the next vector can start at once.
    const int passed = count_at_most(load(window + at), last) +
                       count_at_most(load(window + at + lanes<Key>), last);
    at += max(passed - 1, 0);
    const auto places = __builtin_convertvector(found, Entries);
    const Entries entries = (places + static_cast<Index>(first_row - 1)) | (places == 0);
    if (first + lanes<Key> <= count) {
      memcpy(out + first, &entries, sizeof entries);
    } else {
      for (int lane = 0; first + lane < count; ++lane) out[first + lane] = entries[lane];
    }
  }
}

/// Writes key_of(row, dims) for each row. For 2, 3 or 4 dimensions `dims` is a compile-time
/// constant, so that the loop vectorises.
template <class T, class Key, class KeyOf>
PLAIT_INLINE void pack(Rows<T> rows, Range range, Key* __restrict to, const KeyOf key_of) {
  const T* from = rows[range.begin];
  const auto pack_all = [&](auto dims) {
    for (int64_t i = 0; i < range.size(); ++i)
      to[i] = static_cast<Key>(key_of(from + i * dims, dims));
  };
  switch (rows.dims) {
    case 2: pack_all(std::integral_constant<int, 2>{}); break;
    case 3: pack_all(std::integral_constant<int, 3>{}); break;
    case 4: pack_all(std::integral_constant<int, 4>{}); break;
    default: pack_all(rows.dims);
  }
}

/// Computes a tile with 32-bit keys, 64-bit keys or whole rows, whichever its bounding box allows.
template <class T>
class TileMapper {
 public:
  TileMapper(const MapParams& params, MapBuffers& buffers)
      : params_(params),
        buffers_(buffers),
        sources_(params.problem.sources.rows<T>()),
        targets_(params.problem.targets.rows<T>()),
        dims_(sources_.dims) {}

  /// Writes the tile's entries for a range of the sorted offsets.
  void run(MapTile tile, Range offsets) const {
    const Rows<T> rows{targets_[tile.targets.begin], tile.targets.size(), dims_};
    TileKeys<T> keys{};
    keys.fit(bounding_box(PLAIT_ISA{}, rows), params_.offset_box, dims_);
    if (keys.volume == 0) {
      search_directly(tile, offsets);
    } else if (keys.volume < INT32_MAX) {
      search_packed(tile, offsets, keys, buffers_.narrow);
    } else {
      search_packed(tile, offsets, keys, buffers_.wide);
    }
  }

 private:
  int compare(int64_t source, int64_t target, int64_t offset) const {
    return compare_to_probe(sources_[source], targets_[target], params_.offsets[offset].delta,
                            dims_);
  }

  /// Returns the offsets from `first` on that share their leading columns.
  Range group_at(int64_t first, int64_t limit) const {
    const auto in_group = [&](int64_t k) {
      return compare_rows(params_.offsets[k].delta, params_.offsets[first].delta,
                          group_columns(dims_)) == 0;
    };
    return {first, partition_point(first + 1, limit, in_group)};
  }

  /// Returns the sources between the tile's first and last probe under a group of offsets.
  Range window_of(MapTile tile, Range group) const {
    const int64_t begin = partition_point(tile.sources.begin, tile.sources.end, [&](int64_t i) {
      return compare(i, tile.targets.begin, group.begin) < 0;
    });
    return {begin, partition_point(begin, tile.sources.end, [&](int64_t i) {
              return compare(i, tile.targets.end - 1, group.end - 1) <= 0;
            })};
  }

  /// For each group of offsets, packs the window into keys and merges the targets with it.
  template <class Key>
  void search_packed(MapTile tile, Range offsets, const TileKeys<T>& keys,
                     TileBuffers<Key>& buffers) const {
    using Unsigned = std::make_unsigned_t<Key>;
    const auto count = static_cast<int>(tile.targets.size());
    bool targets_packed = false;
    for (Range group{0, offsets.begin}; group.end < offsets.end;) {
      group = group_at(group.end, offsets.end);
      const Range window = window_of(tile, group);
      if (window.size() >= tuning::cpu_window_sources) {
        split({tile.targets, window}, group);
        targets_packed = false;
        continue;
      }
      if (!targets_packed) {
        pack(targets_, tile.targets, buffers.targets, [keys](const T* row, int dims) {
          return keys.template of_target<Unsigned>(row, dims);
        });
        for (int i = 0; i < lanes<Key>; ++i)
          buffers.targets[count + i] = buffers.targets[count - 1];
        targets_packed = true;
      }
      const auto size = static_cast<int>(window.size() + 1);
      buffers.window[0] = 0;
      pack(sources_, window, buffers.window + 1,
           [keys](const T* row, int dims) { return keys.template of_source<Unsigned>(row, dims); });
      for (int i = 0; i < 2 * lanes<Key>; ++i) buffers.window[size + i] = ~Unsigned{0} >> 1;

      for (int64_t k = group.begin; k < group.end; ++k) {
        const Offset& offset = params_.offsets[k];
        const auto merge_into = [&](auto* map) {
          merge(buffers.targets, count, keys.template of_offset<Unsigned>(offset.delta, dims_),
                buffers.window, size, window.begin,
                map + offset.row * targets_.count + tile.targets.begin);
        };
        if (params_.problem.map.size == 4) {
          merge_into(static_cast<int32_t*>(params_.problem.map.data));
        } else {
          merge_into(static_cast<int64_t*>(params_.problem.map.data));
        }
      }
    }
  }

  /// Halves a tile whose window does not fit the buffer.
  void split(MapTile tile, Range offsets) const {
    if (tile.targets.size() <= tuning::cpu_min_tile_targets) {
      search_directly(tile, offsets);
      return;
    }
    const int64_t middle = tile.targets.begin + tile.targets.size() / 2;
    run({{tile.targets.begin, middle}, tile.sources}, offsets);
    run({{middle, tile.targets.end}, tile.sources}, offsets);
  }

  /// The fallback that needs no keys: it compares whole rows, in a galloping search from each
  /// target's match to the next one's.
  void search_directly(MapTile tile, Range offsets) const {
    for (int64_t k = offsets.begin; k < offsets.end; ++k) {
      int64_t after = tile.sources.begin;
      for (int64_t target = tile.targets.begin; target < tile.targets.end; ++target) {
        const auto at_most = [&](int64_t source) { return compare(source, target, k) <= 0; };
        int64_t step = 1;
        for (; after + step <= tile.sources.end && at_most(after + step - 1); step *= 2)
          after += step;
        after = partition_point(after, min(after + step - 1, tile.sources.end), at_most);
        const bool hit = after > tile.sources.begin && compare(after - 1, target, k) == 0;
        params_.problem.map.set(params_.offsets[k].row * targets_.count + target,
                                hit ? after - 1 : -1);
      }
    }
  }

  const MapParams& params_;
  MapBuffers& buffers_;
  Rows<T> sources_;
  Rows<T> targets_;
  int dims_;
};

}  // namespace

template <class Isa, class T>
void map_tile(Isa, const MapParams& params, MapTile tile, MapBuffers& buffers) {
  TileMapper<T>(params, buffers).run(tile, {0, params.problem.num_offsets});
}

template void map_tile<PLAIT_ISA, int32_t>(PLAIT_ISA, const MapParams&, MapTile, MapBuffers&);
template void map_tile<PLAIT_ISA, int64_t>(PLAIT_ISA, const MapParams&, MapTile, MapBuffers&);

}  // namespace plait::detail::coords::cpu
