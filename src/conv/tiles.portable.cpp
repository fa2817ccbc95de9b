// Builds the tiles of a kernel map. Rows are sorted by the bit mask of their taps, in Gray code
// order, so that the rows of a tile have similar taps.
#include "conv/tiles.hpp"

#include "conv/tuning.hpp"
#include "primitives/loops.hpp"
#include "primitives/sort/rows.hpp"

namespace plait::detail::conv::PLAIT_BACKEND {
namespace {

/// A row's sort key has a bit for each tap or, in a larger kernel, for each run of taps.
constexpr int max_key_bits = 30;

Tiles allocate_tiles(const Operation& op, const MapView& map) {
  TilesView view{};
  view.taps = map.taps;
  view.rows = map.rows;
  const int64_t tiles = view.tiles();
  const int64_t index_words = tiles * map.taps * int64_t{sizeof(GatherIndices) / sizeof(int32_t)};
  const int64_t other_words = tiles * (tile_rows + 1 + map.taps) + map.rows * (1 + view.words());
  Array memory = op.result(DType::int32, {index_words + other_words});
  view.gather_indices = static_cast<GatherIndices*>(memory.mutable_data());
  view.order = memory.mutable_data<int32_t>() + index_words;
  view.places = view.order + tiles * tile_rows;
  view.counts = view.places + map.rows;
  view.slots = view.counts + tiles;
  view.masks = reinterpret_cast<uint32_t*>(view.slots + tiles * map.taps);
  return {std::move(memory), view};
}

/// The place of `code` in the Gray sequence, where neighbours differ by one bit.
PLAIT_INLINE uint32_t gray_rank(uint32_t code) {
  for (int shift = 1; shift < word_bits; shift *= 2) code ^= code >> shift;
  return code;
}

/// Gives each tap its bit of the sort key, in `bits`. The taps that are rarest in a sample of rows
/// get the highest bits: on a LiDAR scan that wastes a tenth less work than the taps' own order.
/// `tallies` is scratch for 33 * key_bits values.
void assign_key_bits(const Operation& op, const MapView& map, int key_bits, int32_t* tallies,
                     int32_t* bits) {
  constexpr int samplers = 32;
  constexpr int samples = 16;
  for_each(
      op, int64_t{key_bits} * samplers, PLAIT_LAMBDA(int64_t i) {
        const int64_t tap = ceil_div<int64_t>(i / samplers * map.taps, key_bits);
        int32_t hits = 0;
        PLAIT_UNROLL
        for (int64_t sample = 0; sample < samples; ++sample) {
          const int64_t row =
              (i % samplers * samples + sample) * map.rows / (int64_t{samplers} * samples);
          hits += map.entries[tap * map.rows + row] >= 0 ? 1 : 0;
        }
        tallies[i] = hits;
      });
  int32_t* totals = tallies + int64_t{key_bits} * samplers;
  for_each(
      op, key_bits, PLAIT_LAMBDA(int64_t run) {
        int32_t hits = 0;
        PLAIT_UNROLL
        for (int i = 0; i < samplers; ++i) hits += tallies[run * samplers + i];
        totals[run] = hits * word_bits + static_cast<int32_t>(run);  // all distinct
      });
  for_each(
      op, map.taps, PLAIT_LAMBDA(int64_t tap) {
        const int32_t own = totals[tap * key_bits / map.taps];
        int commoner = 0;
        for (int run = 0; run < key_bits; ++run) commoner += totals[run] > own ? 1 : 0;
        bits[tap] = 1 << commoner;
      });
}

/// Writes a row's masks and its sort key. It returns 1 if the row has an entry out of range.
template <class T>
struct DescribeRow {
  MapView map;
  uint32_t* masks;
  const int32_t* key_bits;
  int32_t* keys;

  PLAIT_INLINE int operator()(int64_t row) const {
    constexpr int batch = 16;  // loads in flight together
    const T* entries = static_cast<const T*>(map.entries.data) + row;
    const auto inputs = static_cast<T>(map.inputs);
    uint32_t code = 0;
    int bad = 0;
    for (int first = 0; first < map.taps; first += word_bits) {
      const int count = min(map.taps - first, word_bits);
      uint32_t mask = 0;
      for (int done = 0; done < count; done += batch) {
        PLAIT_UNROLL
        for (int bit = done; bit < done + batch; ++bit) {
          const T entry = bit < count ? entries[(first + bit) * map.rows] : T{-1};
          bad |= static_cast<int>(entry < -1) | static_cast<int>(entry >= inputs);
          mask |= static_cast<uint32_t>(entry >= 0 && entry < inputs) << bit;
        }
      }
      masks[first / word_bits * map.rows + row] = mask;
      for (; mask != 0; mask &= mask - 1) code |= key_bits[first + lowest_bit(mask)];
    }
    keys[row] = static_cast<int32_t>(gray_rank(code));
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

void sort_keys(const Operation& op, const int32_t* keys, int64_t count, int bits, int32_t* order) {
  Box bounds{};
  bounds.high[0] = static_cast<int64_t>(low_bits(bits));
  sort_rows(op, {{keys, DType::int32, 1, {{}, 1, count}}, {order, sizeof(int32_t)}, bounds});
}

/// Orders the pairs by where their rows lie, so that tiles which run at the same time gather the
/// same features and find them in the cache. The last pair, which may be short, stays last.
void schedule_tiles(const Operation& op, const TilesView& tiles, const int32_t* sorted,
                    int32_t* keys, int32_t* schedule) {
  constexpr int bits = 10;
  for_each(
      op, tiles.pairs(), PLAIT_LAMBDA(int64_t pair) {
        const int64_t middle =
            pair + 1 < tiles.pairs() ? sorted[pair * pair_rows + tile_rows] : tiles.rows;
        keys[pair] = static_cast<int32_t>(middle * ((1 << bits) - 1) / tiles.rows);
      });
  sort_keys(op, keys, tiles.pairs(), bits, schedule);
}

}  // namespace

Tiles make_tiles(const Operation& op, const MapView& map, bool validate) {
  Tiles tiles = allocate_tiles(op, map);
  if (map.rows == 0) return tiles;
  const int key_bits = min(map.taps, +max_key_bits);
  const auto scratch =
      op.scratch<int32_t>(2 * map.rows + tiles.view.pairs() + map.taps + int64_t{33} * key_bits);
  int32_t* keys = scratch.data();
  int32_t* sorted = keys + map.rows;
  int32_t* schedule = sorted + map.rows;
  int32_t* bits = schedule + tiles.view.pairs();
  assign_key_bits(op, map, key_bits, bits + map.taps, bits);
  visit_index(map.entries.wide ? DType::int64 : DType::int32, [&]<class T>(T) {
    const DescribeRow<T> describe{map, tiles.view.masks, bits, keys};
    if (!validate) {
      for_each(op, map.rows, describe);
    } else if (const Fault fault = first_fault(op, map.rows, describe)) {
      refuse_row(op, map, fault.place());
    }
  });
  sort_keys(op, keys, map.rows, key_bits, sorted);
  const bool scheduled = map.rows > (op.device().is_cuda() ? gpu_unscheduled_rows : pair_rows);
  if (scheduled) schedule_tiles(op, tiles.view, sorted, keys, schedule);
  fill_gather_indices(op, map, {sorted, scheduled ? schedule : nullptr}, tiles.view);
  return tiles;
}

}  // namespace plait::detail::conv::PLAIT_BACKEND
