// Segment reductions on the CPU. A task owns some segments, and visits their places in order.
//
// So that a huge segment is no long serial chain, a pyramid of totals is built first. An entry of
// level n stands for an aligned run of 32^n places, and is filled only if they lie in one segment.
// A segment then takes at most 62 terms from each level. The order of the terms follows from the
// boundaries alone, so a sum has the same bits at any thread count.
#include "pooling/cpu/segments.hpp"

#include <array>

#include "pooling/accumulator.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::pooling::cpu {
namespace {

/// How many places ahead the rows of an `order` are asked for.
constexpr int prefetch_distance = 8;

PLAIT_INLINE int64_t places_in(int level) { return int64_t{1} << level * level_bits; }

/// The loop body that fills one level of the pyramid, or with a level above the top, the result.
template <class T, class L, Keep Kept>
struct ReduceRuns {
  using Running = Accumulator<T, L, Kept>;

  Operands operands;
  Segments segments;
  int32_t* argmax;
  /// [entries, channels]: the levels from 1 to `top`, one after the other.
  Wide<T>* totals;
  int32_t* labels;
  int top;
  int level;

  PLAIT_INLINE int64_t first_entry(int of_level) const {
    int64_t entry = 0;
    for (int below = 1; below < of_level; ++below) {
      entry += segments.places.rows >> below * level_bits;
    }
    return entry;
  }

  PLAIT_INLINE void add_rows(Running& running, int64_t begin, int64_t end) const {
    const auto* features = static_cast<const T*>(operands.input);
    const RowNumbers order = segments.order;
    for (int64_t place = begin; place < end; ++place) {
      const int32_t row = order[place];
      if (!order.is_row(row)) continue;
      if (order.data != nullptr) {
        const int32_t ahead = order[min(place + prefetch_distance, segments.places.rows - 1)];
        if (order.is_row(ahead)) running.lanes.prefetch(features, ahead);
      }
      const T* values = running.lanes.load(features, row);
      running.add([&](int lane) { return widen(values[lane]); }, [&](int) { return row; });
    }
  }

  PLAIT_INLINE void add_entries(Running& running, int64_t begin, int64_t end) const {
    for (int64_t entry = begin; entry < end; ++entry) {
      running.add(running.load(totals, labels, entry));
    }
  }

  /// Adds the places [place, end) of one segment, each time by the highest level that fits.
  PLAIT_INLINE void add_places(Running& running, int64_t place, int64_t end) const {
    while (place < end) {
      int used = 0;
      while (used + 1 < level && (place & (places_in(used + 1) - 1)) == 0 &&
             place + places_in(used + 1) <= end) {
        ++used;
      }
      const int shift = used * level_bits;
      const int64_t next_aligned = (place | (places_in(used + 1) - 1)) + 1;
      const bool climbs = used + 1 < level && next_aligned + places_in(used + 1) <= end;
      const int64_t stop = climbs ? next_aligned : end >> shift << shift;
      if (used == 0) {
        add_rows(running, place, stop);
      } else {
        const int64_t first = first_entry(used);
        add_entries(running, first + (place >> shift), first + (stop >> shift));
      }
      place = stop;
    }
  }

  PLAIT_INLINE void operator()(int64_t i, L lanes) const {
    const Batches& places = segments.places;
    const bool is_result = level > top;
    const int64_t begin = is_result ? places.begin(i) : i * places_in(level);
    int64_t end = is_result ? max(places.begin(i + 1), begin) : begin + places_in(level);
    if (!is_result && places.begin(places.cloud_of(begin) + 1) < end) return;
    if (operands.reduce == Reduce::first) end = min(end, begin + 1);

    Running running(lanes);
    add_places(running, begin, end);
    if (is_result) return running.finish(operands, argmax, i, end - begin);
    running.save(totals, labels, first_entry(level) + i);
  }
};

/// Fills the first level where there is no `order`, and so a run of places is a run of rows.
void fill_from_rows(const Operation& op, const Operands& operands, const Batches& places,
                    void* totals, int32_t* labels) {
  constexpr int64_t most = 128;
  const int64_t grain = clamp<int64_t>(32 * loop_grain / fan_in / operands.channels, 2, most);
  parallel_for(op.threads(), places.rows / fan_in, grain, [&](int64_t begin, int64_t end) {
    std::array<int64_t, most> entries{};
    int count = 0;
    for (int64_t entry = begin, segment_end = 0; entry < end; ++entry) {
      const int64_t place = entry * fan_in;
      if (segment_end < place + fan_in) segment_end = places.begin(places.cloud_of(place) + 1);
      if (segment_end >= place + fan_in) entries[count++] = entry;
    }
    visit_isa(
        [&](auto isa) { reduce_row_runs(isa, operands, entries.data(), count, totals, labels); });
  });
}

template <class T, class L, Keep Kept>
void reduce(const Operation& op, const Operands& operands, const Segments& segments,
            int32_t* argmax) {
  const int64_t places = segments.places.rows;
  const int64_t channels = operands.channels;
  ReduceRuns<T, L, Kept> body{operands, segments, argmax, nullptr, nullptr, 0, 0};
  // A level of fewer than two entries would save nothing.
  while (operands.reduce != Reduce::first && places >= 2 * places_in(body.top + 1)) ++body.top;
  const int64_t values = body.first_entry(body.top + 1) * channels;
  const auto totals = op.scratch<Wide<T>>(values);
  const auto labels = op.scratch<int32_t>(Kept == Keep::argmax ? values : 0);
  body.totals = totals.data();
  body.labels = labels.data();
  for (body.level = 1; body.level <= body.top; ++body.level) {
    if (body.level == 1 && segments.order.data == nullptr) {
      fill_from_rows(op, operands, segments.places, body.totals,
                     Kept == Keep::argmax ? body.labels : nullptr);
    } else {
      for_each_lanes<L>(op, places >> body.level * level_bits, channels, fan_in, body);
    }
  }
  const int64_t count = segments.places.clouds;
  for_each_lanes<L>(op, count, channels, min<int64_t>(places / count, fan_in), body);
}

}  // namespace

Pooled reduce_segments(const Operation& op, Operands operands, const Segments& segments,
                       bool keep_argmax) {
  int32_t* argmax = nullptr;
  Pooled result = allocate_result(op, segments.places.clouds, keep_argmax, operands, argmax);
  if (result.values.size() == 0) return result;
  visit_reduction(operands, keep_argmax, [&]<class T, class L, Keep Kept>() {
    reduce<T, L, Kept>(op, operands, segments, argmax);
  });
  return result;
}

}  // namespace plait::detail::pooling::cpu
