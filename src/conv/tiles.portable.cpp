#include "conv/tiles.hpp"

#include "primitives/loops.hpp"
#include "primitives/sort.hpp"

namespace plait::detail::PLAIT_BACKEND {
namespace {

/// Rows are ordered within bands of this many, so that the features which neighbouring tiles gather
/// are still in the cache.
constexpr int64_t band_rows = 65536;

Tiles allocate_tiles(const Operation& op, const MapView& map) {
  TilesView view{};
  view.taps = map.taps;
  view.rows = map.rows;
  const int64_t tiles = view.tiles();
  const int64_t record_words = tiles * map.taps * int64_t{sizeof(TapRecord) / sizeof(int32_t)};
  const int64_t other_words = tiles * (tile_rows + 1 + map.taps) + map.rows * (1 + view.words());
  Array memory = op.result(DType::int32, {record_words + other_words});
  view.records = static_cast<TapRecord*>(memory.mutable_data());
  view.order = memory.mutable_data<int32_t>() + record_words;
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

/// Writes a row's masks and its sort key, (band, rank of its taps). Gives 1 for a bad entry.
template <class T>
struct DescribeRow {
  MapView map;
  uint32_t* masks;
  int32_t* keys;

  PLAIT_INLINE int operator()(int64_t row) const {
    constexpr int batch = 16;  // loads in flight together
    const T* entries = static_cast<const T*>(map.entries.data) + row;
    const auto inputs = static_cast<T>(map.inputs);
    uint32_t code = 0;
    int bad = 0;
    for (int first = 0; first < map.taps; first += word_bits) {
      const int count = lesser(map.taps - first, word_bits);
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
      code |= mask;
    }
    keys[2 * row] = static_cast<int32_t>(row / band_rows);
    keys[2 * row + 1] = static_cast<int32_t>(gray_rank(code) >> (map.taps < word_bits ? 0 : 1));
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

}  // namespace

Tiles make_tiles(const Operation& op, const MapView& map, bool validate) {
  Tiles tiles = allocate_tiles(op, map);
  if (map.rows == 0) return tiles;
  const auto keys = op.scratch<int32_t>(2 * map.rows);
  visit_index(map.entries.wide ? DType::int64 : DType::int32, [&]<class T>(T) {
    const DescribeRow<T> describe{map, tiles.view.masks, keys.data()};
    if (!validate) {
      for_each(op, map.rows, describe);
    } else if (const Fault fault = first_fault(op, map.rows, describe)) {
      refuse_row(op, map, fault.place());
    }
  });
  Box bounds{};
  bounds.high[0] = (map.rows - 1) / band_rows;
  bounds.high[1] = static_cast<int64_t>(low_bits(lesser(map.taps, word_bits - 1)));
  const Clouds rows{keys.data(), DType::int32, 2, {{}, 1, map.rows}};
  sort_rows(op, {rows, {tiles.view.order, sizeof(int32_t)}, bounds});
  fill_records(op, map, tiles.view);
  return tiles;
}

}  // namespace plait::detail::PLAIT_BACKEND
