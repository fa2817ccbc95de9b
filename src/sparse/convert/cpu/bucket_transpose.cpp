// CSR to CSC in two passes that each stay in the cache. The first splits the entries among buckets
// of neighbouring columns, in the result's own arrays, and the second sorts each bucket by
// counting.
//
// With 16M entries at random columns, that takes half the time of one counting sort, nearly all of
// whose writes miss the cache. Where neighbouring rows share columns, it takes up to a fifth
// longer.
#include "sparse/convert/cpu/bucket_transpose.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "primitives/cpu/parallel.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

/// There are about 2^bucket_bits buckets. 10 was faster than 8 on every matrix of bench/workloads.
constexpr int bucket_bits = 10;
/// Smaller matrices, or the open lines of fewer columns, stay in the cache as they are.
constexpr int min_entries = 1 << 20;
constexpr int min_columns = 1 << 14;

/// Whether most entries, by a sample, have a column that the next row lacks.
bool has_scattered_columns(const CsrView& source) {
  constexpr int64_t samples = 256;
  int64_t shared = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    // A multiplicative hash, since even steps could meet the same place in each block of rows.
    const int64_t q = sample * 2654435761 % source.count;
    const int64_t next =
        partition_point(0, source.rows, [&](int64_t row) { return source.pos[row] <= q; });
    if (next == source.rows) continue;
    const int64_t end = source.pos[next + 1];
    const int64_t found = partition_point(
        source.pos[next], end, [&](int64_t at) { return source.crd[at] < source.crd[q]; });
    shared += found < end && source.crd[found] == source.crd[q] ? 1 : 0;
  }
  return shared < samples / 2;
}

/// The division of the rows into one part for each thread, and of the columns into buckets.
struct Buckets {
  int shift;
  int64_t count;
  std::vector<int64_t> first_rows;
  /// [parts, count]: where each part's next entry of each bucket goes.
  std::vector<int32_t> cursors;
  /// [count + 1]: where each bucket begins.
  std::vector<int32_t> starts;
  int64_t longest = 0;

  Buckets(const Operation& op, const CsrView& source)
      : shift(min(bit_length(source.columns - 1) - bucket_bits, 16)),
        count(((source.columns - 1) >> shift) + 1),
        cursors(op.threads() * count),
        starts(count + 1) {
    const int64_t parts = std::ssize(cursors) / count;
    for (int64_t part = 0; part <= parts; ++part) {
      first_rows.push_back(partition_point(0, source.rows, [&](int64_t row) {
        return source.pos[row] < source.count * part / parts;
      }));
    }
    parallel_tasks(op.threads(), parts, [&](int64_t part, int) {
      int32_t* counts = cursors.data() + part * count;
      const Integers crd = source.crd;
      const int bits = shift;
      const int64_t end = source.pos[first_rows[part + 1]];
      for (int64_t q = source.pos[first_rows[part]]; q < end; ++q) ++counts[crd[q] >> bits];
    });
    for (int64_t bucket = 0; bucket < count; ++bucket) {
      int32_t& total = starts[bucket + 1] = starts[bucket];
      for (int64_t part = 0; part < parts; ++part) {
        total += std::exchange(cursors[part * count + bucket], total);
      }
      longest = max<int64_t>(longest, total - starts[bucket]);
    }
  }

  int parts() const { return static_cast<int>(first_rows.size()) - 1; }
};

/// Moves each entry's row and value to its bucket, and the low bits of its column to `lows`.
template <class Index, class Value>
void split(const CsrView& source, Buckets& buckets, Index* crd, Value* val, uint16_t* lows) {
  const auto* from_pos = static_cast<const Index*>(source.pos.data);
  const auto* from_crd = static_cast<const Index*>(source.crd.data);
  const auto* from_val = static_cast<const Value*>(source.val);
  parallel_tasks(buckets.parts(), buckets.parts(), [=, &buckets](int64_t part, int) {
    constexpr int64_t ahead = 16;
    int32_t* cursors = buckets.cursors.data() + part * buckets.count;
    const int shift = buckets.shift;
    const int64_t last = source.count - 1;
    const int64_t end_row = buckets.first_rows[part + 1];
    for (int64_t row = buckets.first_rows[part]; row < end_row; ++row) {
      const int64_t end = from_pos[row + 1];
      for (int64_t q = from_pos[row]; q < end; ++q) {
        const Index column = from_crd[q];
        const int64_t place = cursors[column >> shift]++;
        const int64_t soon = min(place + ahead, last);
        __builtin_prefetch(crd + soon, 1);
        __builtin_prefetch(val + soon, 1);
        __builtin_prefetch(lows + soon, 1);
        crd[place] = static_cast<Index>(row);
        val[place] = from_val[q];
        lows[place] = static_cast<uint16_t>(column & low_bits(shift));
      }
    }
  });
}

/// Sorts each bucket by column, from a worker's copy of it. Its part of `pos` holds the cursors.
template <class Index, class Value>
void sort_buckets(const Operation& op, const Buckets& buckets, int64_t columns,
                  const uint16_t* all_lows, Index* pos, Index* crd, Value* val) {
  const auto all_rows = op.scratch<Index>(buckets.parts() * buckets.longest);
  const auto all_values = op.scratch<Value>(buckets.parts() * buckets.longest);
  pos[0] = 0;
  parallel_tasks(buckets.parts(), buckets.count, [&](int64_t bucket, int worker) {
    const Index begin = buckets.starts[bucket];
    const int64_t count = buckets.starts[bucket + 1] - begin;
    const uint16_t* lows = all_lows + begin;
    Index* rows = all_rows.data() + worker * buckets.longest;
    Value* values = all_values.data() + worker * buckets.longest;
    std::copy_n(crd + begin, count, rows);
    std::copy_n(val + begin, count, values);
    const int64_t first_column = bucket << buckets.shift;
    const int64_t width = min(int64_t{1} << buckets.shift, columns - first_column);
    Index* ends = pos + first_column + 1;
    std::fill_n(ends, width, 0);
    for (int64_t i = 0; i < count; ++i) ++ends[lows[i]];
    std::exclusive_scan(ends, ends + width, ends, begin);
    for (int64_t i = 0; i < count; ++i) {
      const Index place = ends[lows[i]]++;
      crd[place] = rows[i];
      val[place] = values[i];
    }
  });
}

}  // namespace

bool transpose_in_buckets(const Operation& op, const CsrView& source, void* pos, void* crd,
                          void* val) {
  if (source.count < min_entries || source.columns < min_columns ||
      !has_scattered_columns(source)) {
    return false;
  }
  Buckets buckets(op, source);
  if (buckets.longest * buckets.parts() > source.count) return false;  // the copies' memory
  const auto lows = op.scratch<uint16_t>(source.count);
  visit_index(source.pos.wide ? DType::int64 : DType::int32, [&]<class Index>(Index) {
    visit_size(source.dtype, [&]<class Value>(Value) {
      split(source, buckets, static_cast<Index*>(crd), static_cast<Value*>(val), lows.data());
      sort_buckets(op, buckets, source.columns, lows.data(), static_cast<Index*>(pos),
                   static_cast<Index*>(crd), static_cast<Value*>(val));
    });
  });
  return true;
}

}  // namespace plait::detail::sparse_ops::cpu
