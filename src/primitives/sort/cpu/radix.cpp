// A hybrid MSD and LSD radix sort. Items are partitioned by their leading bits until a bucket fits
// the cache, and each bucket is then sorted from its lowest digit up. So memory is crossed about
// once, however long the keys are. Threads share a large bucket, and own the smaller ones.
#include "primitives/sort/cpu/radix.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "primitives/cpu/parallel.hpp"
#include "primitives/sort/keys.hpp"

namespace plait::detail::cpu {
namespace {

void sort_by_insertion(const Bucket& bucket) {
  uint64_t* sorted = bucket.output;
  for (int64_t i = 0; i < bucket.count; ++i) {
    const uint64_t item = bucket.items[i];
    int64_t place = i;
    for (; place > 0 && sorted[place - 1] >> bucket.low > item >> bucket.low; --place) {
      sorted[place] = sorted[place - 1];
    }
    sorted[place] = item;
  }
}

/// Sorts with digits of up to `max_bits`, and skips a digit that all items share.
void lsd_radix_sort(Bucket bucket, int max_bits) {
  uint32_t places[1 << sort_tuning::cpu_lsd_digit_bits];
  for (int shift = bucket.low; shift < bucket.high;) {
    const RadixDigit digit = RadixDigit::lowest(shift, bucket.high, max_bits);
    shift += digit.bits;
    std::fill_n(places, 1 << digit.bits, 0);
    const std::span items(bucket.items, bucket.count);
    for (const uint64_t item : items) ++places[digit(item)];
    if (places[digit(items[0])] == bucket.count) continue;
    std::exclusive_scan(places, places + (1 << digit.bits), places, 0U);
    for (const uint64_t item : items) bucket.spare[places[digit(item)]++] = item;
    std::swap(bucket.items, bucket.spare);
  }
  if (bucket.items != bucket.output) std::copy_n(bucket.items, bucket.count, bucket.output);
}

/// Sorts a bucket that fits the cache. Two digits tell most items apart, so a long key is sorted by
/// its leading two first, and only the ties by the rest.
void sort_in_cache(const Bucket& bucket) {
  const int digit_bits = min(bit_length(bucket.count), sort_tuning::cpu_lsd_digit_bits);
  if (bucket.high - bucket.low <= 3 * digit_bits) return lsd_radix_sort(bucket, digit_bits);
  Bucket leading = bucket;
  leading.low = bucket.high - 2 * digit_bits;
  lsd_radix_sort(leading, digit_bits);
  uint64_t* sorted = bucket.output;
  uint64_t* spare = sorted == bucket.items ? bucket.spare : bucket.items;
  for (int64_t begin = 0, end = 0; begin < bucket.count; begin = end) {
    end = begin + 1;
    while (end < bucket.count && (sorted[end] ^ sorted[begin]) >> leading.low == 0) ++end;
    if (end - begin == 1) continue;
    sort_bucket(
        {sorted + begin, spare + begin, sorted + begin, end - begin, bucket.low, leading.low}, 1,
        nullptr);
  }
}

/// Moves the items to the spare in the order of `digit`, and returns where each value ends.
/// If all have one value, it moves nothing and returns nothing.
std::optional<Counts> split(const Bucket& bucket, RadixDigit digit, int threads, Counts* tables) {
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

}  // namespace

void sort_bucket(Bucket bucket, int threads, Counts* tables) {
  if (bucket.count <= sort_tuning::cpu_max_insertion_items) {
    sort_by_insertion(bucket);
    return;
  }
  std::optional<Counts> ends;
  while (!ends && bucket.count > sort_tuning::cpu_cached_items && bucket.high > bucket.low) {
    const int bits = min(sort_tuning::cpu_msd_digit_bits, bucket.high - bucket.low);
    bucket.high -= bits;
    ends = split(bucket, {bucket.high, bits}, threads, tables);
  }
  if (!ends) {
    sort_in_cache(bucket);
    return;
  }
  const auto part = [&](int64_t value) {
    const int64_t begin = value > 0 ? (*ends)[value - 1] : 0;
    return Bucket{bucket.spare + begin,   bucket.items + begin, bucket.output + begin,
                  (*ends)[value] - begin, bucket.low,           bucket.high};
  };
  // A part too large for one thread's share gets all of them.
  const int64_t large = max(bucket.count / threads / 2, 4 * sort_tuning::cpu_cached_items);
  parallel_tasks(threads, split_radix, [&](int64_t value, int) {
    Counts table;
    if (part(value).count <= large) sort_bucket(part(value), 1, &table);
  });
  for (int value = 0; value < split_radix; ++value) {
    if (part(value).count > large) sort_bucket(part(value), threads, tables);
  }
}

}  // namespace plait::detail::cpu
