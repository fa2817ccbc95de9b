// Items are split by their leading bits until a bucket fits the cache, and each bucket is then
// sorted from its lowest digit up. So memory is crossed about once, however long the keys are.
#include "primitives/sort.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <numeric>
#include <utility>

#include "primitives/cpu/box.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"
#include "primitives/keys.hpp"

namespace plait::detail::cpu {
namespace {

constexpr int64_t grain = 16384;
constexpr int64_t cached_items = 16384;  // with their spare, 256 kB
constexpr int cached_digit_bits = 11;
constexpr int split_bits = 8;
constexpr int split_radix = 1 << split_bits;
using Counts = std::array<int64_t, split_radix>;

/// Items to be sorted by bits [low, high), and as much spare room. The result goes to `goal`,
/// which is one of the two.
struct Bucket {
  uint64_t* items;
  uint64_t* spare;
  uint64_t* goal;
  int64_t count;
  int low;
  int high;
};

void sort_by_insertion(const Bucket& bucket) {
  uint64_t* sorted = bucket.goal;
  for (int64_t i = 0; i < bucket.count; ++i) {
    const uint64_t item = bucket.items[i];
    int64_t place = i;
    for (; place > 0 && sorted[place - 1] >> bucket.low > item >> bucket.low; --place) {
      sorted[place] = sorted[place - 1];
    }
    sorted[place] = item;
  }
}

void sort_in_cache(Bucket bucket) {
  const int most_bits = lesser(bit_length(bucket.count), cached_digit_bits);
  uint32_t places[1 << cached_digit_bits];
  for (int shift = bucket.low; shift < bucket.high;) {
    const Digit digit = Digit::lowest(shift, bucket.high, most_bits);
    shift += digit.bits;
    std::fill_n(places, 1 << digit.bits, 0);
    const std::span items(bucket.items, bucket.count);
    for (const uint64_t item : items) ++places[digit(item)];
    if (places[digit(items[0])] == bucket.count) continue;
    std::exclusive_scan(places, places + (1 << digit.bits), places, 0U);
    for (const uint64_t item : items) bucket.spare[places[digit(item)]++] = item;
    std::swap(bucket.items, bucket.spare);
  }
  if (bucket.items != bucket.goal) std::copy_n(bucket.items, bucket.count, bucket.goal);
}

/// Moves the items to the spare in the order of `digit`, and returns where each value ends.
/// If all have one value, it moves nothing and returns nothing. `tables` has one entry a thread.
std::optional<Counts> split(const Bucket& bucket, Digit digit, int threads, Counts* tables) {
  const int64_t share = ceil_div<int64_t>(bucket.count, threads);
  const std::span used(tables, ceil_div(bucket.count, share));
  parallel_for(threads, bucket.count, share, [&](int64_t begin, int64_t end) {
    Counts counts{};
    for (const uint64_t item : std::span(bucket.items + begin, end - begin)) ++counts[digit(item)];
    used[begin / share] = counts;
  });
  Counts ends{};
  int64_t place = 0;
  for (int value = 0; value < split_radix; ++value) {
    const int64_t first = place;
    for (Counts& table : used) place += std::exchange(table[value], place);
    if (place - first == bucket.count) return std::nullopt;
    ends[value] = place;
  }
  parallel_for(threads, bucket.count, share, [&](int64_t begin, int64_t end) {
    Counts places = used[begin / share];
    uint64_t* to = bucket.spare;
    for (const uint64_t item : std::span(bucket.items + begin, end - begin)) {
      uint64_t* slot = to + places[digit(item)]++;
      *slot = item;
      __builtin_prefetch(slot + 8, 1);  // the hardware follows far fewer streams than these
    }
  });
  return ends;
}

void sort_bucket(Bucket bucket, int threads, Counts* tables) {
  if (bucket.count <= 24) {
    sort_by_insertion(bucket);
    return;
  }
  std::optional<Counts> ends;
  while (!ends && bucket.count > cached_items && bucket.high > bucket.low) {
    const int bits = lesser(split_bits, bucket.high - bucket.low);
    bucket.high -= bits;
    ends = split(bucket, {bucket.high, bits}, threads, tables);
  }
  if (!ends) {
    sort_in_cache(bucket);
    return;
  }
  const auto part = [&](int64_t value) {
    const int64_t begin = value > 0 ? (*ends)[value - 1] : 0;
    return Bucket{bucket.spare + begin,   bucket.items + begin, bucket.goal + begin,
                  (*ends)[value] - begin, bucket.low,           bucket.high};
  };
  // A part too large for one thread's share gets all of them.
  const int64_t large = greater(bucket.count / threads / 2, 4 * cached_items);
  parallel_tasks(threads, split_radix, [&](int64_t value, int) {
    Counts table;
    if (part(value).count <= large) sort_bucket(part(value), 1, &table);
  });
  for (int value = 0; value < split_radix; ++value) {
    if (part(value).count > large) sort_bucket(part(value), threads, tables);
  }
}

template <class T>
Box find_bounds(int threads, Rows<T> rows) {
  const auto box_of = [&](int64_t begin, int64_t end) {
    const Rows<T> part{rows[begin], end - begin, rows.dims};
    return visit_isa([&](auto isa) { return bounding_box(isa, part); });
  };
  std::mutex mutex;
  Box all = box_of(0, 1);
  parallel_for(threads, rows.count, 2 * grain, [&](int64_t begin, int64_t end) {
    const Box box = box_of(begin, end);
    const std::scoped_lock lock(mutex);
    for (int axis = 0; axis < rows.dims; ++axis) {
      all.low[axis] = lesser(all.low[axis], box.low[axis]);
      all.high[axis] = greater(all.high[axis], box.high[axis]);
    }
  });
  return all;
}

/// Gives items [begin, end) their slice of the key. Before the first slice they are in row order.
template <class T>
void fill_items(const KeyLayout& layout, const Clouds& clouds, KeySlice slice, uint64_t* items,
                int64_t begin, int64_t end) {
  constexpr int batch = 8;
  const bool first = slice.word == 0 && slice.shift == 0;
  for (; begin < end; begin += batch) {
    uint64_t fresh[batch];
    for (int i = 0; i < batch; ++i) {
      const int64_t place = lesser(begin + i, end - 1);
      fresh[i] = first ? place : layout.index_of(items[place]);
    }
    layout.make_items<T>(clouds, slice, fresh);
    for (int i = 0; i < batch; ++i) items[lesser(begin + i, end - 1)] = fresh[i];
  }
}

template <class T>
void sort_typed(const Operation& op, const SortProblem& problem) {
  const Clouds& clouds = problem.clouds;
  const int64_t count = clouds.count();
  const int threads = op.threads();
  KeyLayout layout{};
  layout.fit(problem.bounds ? *problem.bounds : find_bounds(threads, clouds.rows<T>()), clouds,
             problem.flatten);
  const auto scratch = op.scratch<uint64_t>(2 * count);
  const auto tables = op.scratch<Counts>(count > cached_items ? threads : 0);
  uint64_t* items = scratch.data();
  for (KeySlice slice = layout.first_slice(); slice.bits > 0; slice = layout.slice_after(slice)) {
    parallel_for(threads, count, grain, [&](int64_t begin, int64_t end) {
      fill_items<T>(layout, clouds, slice, items, begin, end);
    });
    const int low = layout.index_bits;
    sort_bucket({items, items + count, items, count, low, low + slice.bits}, threads,
                tables.data());
  }
  parallel_for(threads, count, grain, [&](int64_t begin, int64_t end) {
    const IntegerSink order = problem.order;
    const uint64_t mask = low_bits(layout.index_bits);
    for (int64_t i = begin; i < end; ++i) order.set(i, static_cast<int64_t>(items[i] & mask));
  });
}

}  // namespace

void sort_rows(const Operation& op, const SortProblem& problem) {
  if (problem.clouds.count() == 0) return;
  visit_index(problem.clouds.dtype, [&]<class T>(T) { sort_typed<T>(op, problem); });
}

}  // namespace plait::detail::cpu
