// Bucket sort, the GPU's row sort for keys that spread over their range: one MSD partition into
// buckets, which are then sorted in shared memory.
//
// A block partitions its own chunk of rows, and then sorts the buckets that begin in that chunk. A
// thread owns the counters of a few neighbouring buckets. No two items are equal, so no step needs
// to be stable, and atomics do the ranking.
#pragma once

#include "primitives/cuda/pack.cuh"
#include "primitives/sort/cuda/rows_params.cuh"

namespace plait::detail::cuda::sorting {

/// The number of neighbouring buckets whose counters one thread owns.
inline constexpr int buckets_per_thread = SortPlan::max_buckets / threads;
using Counts = Pack<uint32_t, buckets_per_thread>;

/// The bucket sort's tables in shared memory. They overlay the PassTables.
struct BucketTables {
  /// Each bucket's place in the output, and one more for the end.
  uint32_t begins[SortPlan::max_buckets + buckets_per_thread];
  union {
    struct {
      uint32_t counts[SortPlan::max_buckets];
      /// For each bucket, what turns a place in the ordered tile into a place in the output.
      uint32_t shifts[SortPlan::max_buckets];
    } split;
    /// The counters of the bins in sort_buckets: a 0, and then one for every two items.
    uint32_t bins[SortPlan::max_room / 2 + 1];
  };

  __device__ static BucketTables& in(Shared& shared) {
    return reinterpret_cast<BucketTables&>(shared);
  }
};
static_assert(sizeof(BucketTables) <= sizeof(PassTables));

/// Maps an item to its bucket. It scales the range of items linearly, so buckets are in order.
class BucketMap {
 public:
  __device__ BucketMap(const KeyLayout& layout, int dims, int buckets) {
    uint64_t volume = 1;
    for (int column = 0; column <= dims; ++column) volume *= layout.radix[column];
    const uint64_t last = (volume << layout.index_bits) - 1;
    leading_zeros_ = __clzll(static_cast<int64_t>(last));
    last_ = last;
    const auto top = static_cast<float>(last << leading_zeros_ >> 32);
    // Rounded down by more than the floats' error, so that the last item has a bucket.
    scale_ =
        static_cast<uint32_t>(0x1.FFFFp31F / top * static_cast<float>(buckets << fraction_bits));
  }

  __device__ uint32_t bucket(uint64_t item) const { return position(item) >> fraction_bits; }

  /// The item's place in the output, if each bucket's items were evenly spread.
  __device__ uint32_t estimate(uint64_t item, const uint32_t* begins) const {
    const uint32_t at = position(item);
    const uint32_t* begin = begins + (at >> fraction_bits);
    return begin[0] + __umulhi(at << (32 - fraction_bits), begin[1] - begin[0]);
  }

 private:
  static constexpr int fraction_bits = 19;

  /// The item's bucket as a fixed-point number. The item is clamped, because a row outside
  /// unchecked bounds may lie past the last.
  __device__ uint32_t position(uint64_t item) const {
    return __umulhi(min(item, last_) << leading_zeros_ >> 32, scale_);
  }

  uint64_t last_;
  int leading_zeros_;
  uint32_t scale_;
};

/// The exclusive prefix sum of all buckets' counts, across the block. It contains one barrier.
__device__ __forceinline__ Counts exclusive_sums(const Counts& counts, Shared& shared) {
  Counts sums;
  uint32_t total = 0;
#pragma unroll
  for (int i = 0; i < buckets_per_thread; ++i) {
    sums.values[i] = total;
    total += counts.values[i];
  }
  const uint32_t before = block_exclusive_sum(total, shared.tile_totals);
#pragma unroll
  for (uint32_t& sum : sums.values) sum += before;
  return sums;
}

/// Moves a block's chunk into the buckets, a tile at a time.
template <class T>
class BucketSplit {
 public:
  __device__ BucketSplit(const Params& params, Shared& shared, const BucketMap& bucket_map)
      : params_(params),
        shared_(shared),
        tables_(BucketTables::in(shared)),
        bucket_map_(bucket_map) {}

  /// Runs the partition. Every block returns false if a bucket is too large for shared memory.
  __device__ __forceinline__ bool run() {
    // Tiles are counted from the second on, and then the first, which stays in the registers.
    const int64_t tile = params_.plan.tile();
    clear_counts();
    Counts later{};
    for (int64_t first = params_.begin() + tile; first < params_.end(); first += tile) count(first);
    if (params_.begin() + tile < params_.end()) {
      later = read_counts();
      clear_counts();
    }
    Counts cursors{};
    for (int64_t first = params_.begin(); first < params_.end(); first += tile) {
      count(first);
      const Counts counts = read_counts();
      const bool is_first = first == params_.begin();
      if (is_first) cursors = reserve(counts, later);
      const Counts begins = order(counts, params_.stripe(first).held);
      if (is_first && !locate(cursors)) return false;
#pragma unroll
      for (int i = 0; i < buckets_per_thread; ++i) {
        own(tables_.split.shifts)[i] = cursors.values[i] - begins.values[i];
        cursors.values[i] += counts.values[i];
      }
      __syncthreads();
      clear_counts();
#pragma unroll 4
      for (int place = thread_id(); place < params_.tile_size(first); place += threads) {
        const uint64_t item = shared_.tile()[place];
        params_.items[tables_.split.shifts[bucket_map_.bucket(item)] + place] = item;
      }
    }
    return true;
  }

 private:
  __device__ static uint32_t* own(uint32_t* table) {
    return table + buckets_per_thread * thread_id();
  }

  __device__ __forceinline__ void clear_counts() {
    store_pack(own(tables_.split.counts), Counts{});
    __syncthreads();
  }

  __device__ __forceinline__ Counts read_counts() {
    __syncthreads();
    return load_pack<buckets_per_thread>(own(tables_.split.counts));
  }

  /// Makes the items of the tile at `first`, counts them by bucket, and keeps each one's rank.
  __device__ __forceinline__ void count(int64_t first) {
    const ThreadKeys stripe = params_.stripe(first);
    prefetch_tile<T>(params_, first + params_.plan.tile());
    make_items<T>(params_, shared_.layout, stripe, items_);
#pragma unroll
    for (int i = 0; i < max_items; ++i) {
      if (i < stripe.held)
        ranks_[i] = atomicAdd(tables_.split.counts + bucket_map_.bucket(items_[i]), 1);
    }
  }

  /// Reserves this block's range of each bucket, with one atomic for two buckets. Returns where
  /// those ranges begin within their buckets.
  __device__ __forceinline__ Counts reserve(Counts counts, const Counts& later) const {
#pragma unroll
    for (int i = 0; i < buckets_per_thread; ++i) counts.values[i] += later.values[i];
    auto pairs = same_bits<Pack<CountPair>>(counts);
    auto* sizes = reinterpret_cast<CountPair*>(own(params_.bucket_sizes));
#pragma unroll
    for (CountPair& pair : pairs.values) {
      if (pair != 0) pair = atomicAdd(sizes, pair);
      ++sizes;
    }
    return same_bits<Counts>(pairs);
  }

  /// Orders the tile in shared memory. Returns where this thread's buckets begin in it.
  __device__ __forceinline__ Counts order(const Counts& counts, int held) {
    const Counts begins = exclusive_sums(counts, shared_);
    store_pack(own(tables_.split.counts), begins);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < max_items; ++i) {
      if (i >= held) break;
      shared_.tile()[tables_.split.counts[bucket_map_.bucket(items_[i])] + ranks_[i]] = items_[i];
    }
    return begins;
  }

  /// Waits for every block's counts, and adds each bucket's beginning to its cursor.
  __device__ __forceinline__ bool locate(Counts& cursors) {
    this_grid().sync();
    const auto sizes =
        same_bits<Counts>(__ldcg(reinterpret_cast<uint4*>(own(params_.bucket_sizes))));
    const Counts begins = exclusive_sums(sizes, shared_);
    store_pack(own(tables_.begins), begins);
    if (thread_id() == 0) tables_.begins[SortPlan::max_buckets] = params_.clouds.count();
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < buckets_per_thread; ++i) {
      cursors.values[i] += begins.values[i];
      largest = max(largest, sizes.values[i]);
    }
    return __syncthreads_or(largest > params_.plan.room) == 0;
  }

  const Params& params_;
  Shared& shared_;
  BucketTables& tables_;
  const BucketMap& bucket_map_;
  Items items_ = {};
  uint32_t ranks_[max_items] = {};
};

/// Batcher's bitonic sort, by the whole block. Every comparison puts the smaller item first, so the
/// count need not be a power of two.
__device__ __forceinline__ void bitonic_sort(uint64_t* items, int count) {
  for (int half = 1; half < count; half *= 2) {
    for (int step = half; step > 0; step /= 2) {
      for (int pair = thread_id(); 2 * pair - (pair & (step - 1)) < count; pair += threads) {
        const int low = 2 * pair - (pair & (step - 1));
        const int high = low ^ (step == half ? 2 * half - 1 : step);
        if (high >= count) continue;
        const uint64_t a = items[low];
        const uint64_t b = items[high];
        items[low] = min(a, b);
        items[high] = max(a, b);
      }
      __syncthreads();
    }
  }
}

/// Sorts the whole buckets at `count` places from `first` on, and writes their part of the result.
/// Items go to bins by their estimated places, and each then counts the smaller ones in its bin.
__device__ __forceinline__ void sort_buckets(const Params& params, Shared& shared,
                                             const BucketMap& bucket_map, uint32_t first,
                                             int count) {
  BucketTables& tables = BucketTables::in(shared);
  uint32_t* bins = tables.bins + 1;
  uint64_t* sorted = shared.tile();
  const auto bin_of = [&](uint64_t item) {
    return bins + (bucket_map.estimate(item, tables.begins) - first) / 2;
  };
  const auto for_each_item = [&](const auto& visit) {
    constexpr int batch = 8;
#pragma unroll 1
    for (int place = thread_id(); place < count; place += batch * threads) {
      uint64_t items[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i)
        items[i] = params.items[first + min(place + i * threads, count - 1)];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (place + i * threads < count) visit(items[i]);
      }
    }
    __syncthreads();
  };
  const int num_bins = ceil_div(count, 2);
  for (int bin = thread_id() - 1; bin < num_bins; bin += threads) bins[bin] = 0;
  __syncthreads();
  for_each_item([&](uint64_t item) { atomicAdd(bin_of(item), 1); });

  // An odd number of bins for each thread spreads them over the banks.
  const int each = ceil_div(num_bins, threads) | 1;
  const int own = thread_id() * each;
  const int end = min(own + each, num_bins);
  uint32_t total = 0;
  uint32_t comparisons = 0;
  for (int bin = own; bin < end; ++bin) {
    total += bins[bin];
    comparisons += bins[bin] * bins[bin];
  }
  const int64_t before =
      block_exclusive_sum(int64_t{comparisons} << 32 | total, shared.grid_totals);
  total = static_cast<uint32_t>(before);
  for (int bin = own; bin < end; ++bin) {
    const uint32_t size = bins[bin];
    bins[bin] = total;
    total += size;
  }
  const bool crowded = __syncthreads_or((before >> 32) + comparisons >
                                        sort_tuning::gpu_max_bin_comparisons * count) != 0;
  for_each_item([&](uint64_t item) { sorted[atomicAdd(bin_of(item), 1)] = item; });
  if (crowded) bitonic_sort(sorted, count);

  const uint64_t index_mask = low_bits(shared.layout.index_bits);
#pragma unroll 2
  for (int place = thread_id(); place < count; place += threads) {
    const uint64_t item = sorted[place];
    const uint32_t* bin = bin_of(item);
    uint32_t rank = crowded ? place : bin[-1];
    const uint32_t last = crowded ? place : bin[0];
#pragma unroll 4
    for (uint32_t other = rank; other < last; ++other) rank += sorted[other] < item ? 1 : 0;
    params.order.set(first + rank, static_cast<int64_t>(item & index_mask));
  }
  __syncthreads();
}

/// Runs the bucket sort if the keys suit it, and returns whether it did. All blocks agree.
template <class T>
__device__ __forceinline__ bool try_bucket_sort(const Params& params, Shared& shared) {
  const KeyLayout& layout = shared.layout;
  const KeySlice slice = layout.first_slice();
  const bool takes_one_pass = slice.bits <= SortPlan::digit_bits;
  if (params.plan.buckets == 0 || takes_one_pass || layout.slice_after(slice).bits > 0)
    return false;
  const BucketMap bucket_map(layout, params.clouds.dims, params.plan.buckets);
  if (!BucketSplit<T>(params, shared, bucket_map).run()) return false;

  // A block takes the buckets that begin in its chunk, as many at a time as fit.
  __syncthreads();
  auto arrival = this_grid().barrier_arrive();
  const uint32_t* begins = BucketTables::in(shared).begins;
  const auto first_from = [&](uint32_t place) {
    int bucket = begins[SortPlan::max_buckets - 1] < place ? 1 : 0;
#pragma unroll
    for (int step = SortPlan::max_buckets / 2; step > 0; step /= 2) {
      if (begins[bucket + step - 1] < place) bucket += step;
    }
    return bucket;
  };
  uint32_t first = begins[first_from(params.begin())];
  const uint32_t end = begins[first_from(params.end())];
  this_grid().barrier_wait(decltype(arrival){arrival});
  while (first < end) {
    const uint32_t limit = first + params.plan.room;
    const uint32_t last = end <= limit ? end : begins[first_from(limit + 1) - 1];
    for (uint32_t next = last + 16 * thread_id(); next < min(last + params.plan.room, end);
         next += 16 * threads) {
      prefetch_line(params.items + next);
    }
    sort_buckets(params, shared, bucket_map, first, static_cast<int>(last - first));
    first = last;
  }
  return true;
}

}  // namespace plait::detail::cuda::sorting
