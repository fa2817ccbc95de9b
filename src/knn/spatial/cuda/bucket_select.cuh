// The spatial search for a large k, for which merging every candidate into one sorted list would
// cost the square of k.
//
// A warp walks the tree twice. The first walk makes a histogram of the distances, which finds the
// bucket of the k-th. The second is a bucket sort into the result: it scatters the candidates of
// the earlier buckets, and keeps a short list for the slots that are left. The scattered entries
// are then in order but for their own buckets.
#pragma once

#include "knn/spatial/cuda/probe.cuh"

namespace plait::detail::neighbors::cuda {

/// Buckets of squared distances, evenly spaced in their bits. The first also holds all lower ones.
template <class T>
struct DistanceBuckets {
  static constexpr int octave_bits = 6;
  static constexpr int octave = 1 << octave_bits;
  static constexpr int count = 12 * octave;
  static constexpr int shift = (sizeof(T) == 4 ? FLT_MANT_DIG : DBL_MANT_DIG) - 1 - octave_bits;

  /// The leading bits of the first bucket.
  int base;

  /// Returns the buckets that end `margin` buckets above a distance, or at infinity.
  static __device__ __forceinline__ DistanceBuckets up_to(Bits<T> distance, int margin) {
    const int end = min(leading(distance) + margin, leading(bits_of(infinity<T>)));
    return {max(end - count, 0)};
  }

  static __device__ __forceinline__ int leading(Bits<T> distance) {
    return static_cast<int>(distance >> shift);
  }

  __device__ __forceinline__ int of(Candidate<T> candidate) const {
    return max(leading(candidate.distance) - base, 0);
  }

  /// Exactly the candidates of the earlier buckets come before this.
  __device__ __forceinline__ Candidate<T> edge(int bucket) const {
    return {0, bucket == 0 ? 0 : static_cast<Bits<T>>(base + bucket) << shift};
  }

  __device__ __forceinline__ Candidate<T> edge(int bucket, Candidate<T> limit) const {
    return choose(edge(bucket) < limit, edge(bucket), limit);
  }
};

/// The first walk. It counts the candidates before the bucket of the k-th.
template <class T>
struct CountingList {
  using Buckets = DistanceBuckets<T>;

  uint32_t* counts;
  Buckets buckets;
  int64_t k;
  Candidate<T> limit;
  /// The bucket of the k-th candidate, or `Buckets::count` while fewer have been seen.
  int last = Buckets::count;
  /// The candidates of the earlier buckets, which are fewer than k.
  uint32_t earlier = 0;

  __device__ __forceinline__ void clear() {
    __syncwarp();
    for (int bucket = lane_id(); bucket < Buckets::count; bucket += warp_size) counts[bucket] = 0;
    __syncwarp();
    last = Buckets::count;
    earlier = 0;
  }

  __device__ __forceinline__ Candidate<T> worst() const { return buckets.edge(last, limit); }

  __device__ __forceinline__ void start(Candidate<T> candidate, bool better) {
    insert(candidate, better, __ballot_sync(all_lanes, better));
  }

  __device__ __forceinline__ void insert(Candidate<T> candidate, bool better, unsigned mask) {
    if (better) atomicAdd(counts + buckets.of(candidate), 1U);
    earlier += __popc(mask);
    __syncwarp();
    while (earlier >= k) earlier -= counts[--last];
  }

  /// Turns the counts into the buckets' first slots.
  __device__ __forceinline__ void scan() const {
    __syncwarp();
    uint32_t total = 0;
    for (int bucket = lane_id(); bucket < Buckets::count; bucket += warp_size) {
      const uint32_t own = counts[bucket];
      const uint32_t through = total + warp_inclusive_sum(own);
      counts[bucket] = through - own;
      total = __shfl_sync(all_lanes, through, warp_size - 1);
    }
    __syncwarp();
  }
};

/// The second walk. The atomics only order the entries within a bucket, which are sorted later.
template <class T>
struct ScatteringList {
  const CountingList<T>& counted;
  const RowList<T>& scattered;
  OfferedList<T, true>& rest;

  __device__ __forceinline__ Candidate<T> worst() const { return rest.worst(); }

  __device__ __forceinline__ void start(Candidate<T> candidate, bool better) {
    insert(candidate, better, all_lanes);
  }

  __device__ __forceinline__ void insert(Candidate<T> candidate, bool better, unsigned /*mask*/) {
    const int bucket = counted.buckets.of(candidate);
    const bool is_counted = better && bucket < counted.last;
    if (is_counted) scattered.set(atomicAdd(counted.counts + bucket, 1U), candidate);
    rest.offer(choose(better && !is_counted, candidate, Candidate<T>::none()));
  }
};

template <class T>
struct BucketSelect {
  using Buckets = DistanceBuckets<T>;

  struct Storage {
    typename OfferedList<T, true>::Storage rest;
    uint32_t counts[Buckets::count];
  };

  /// The most first walks. One is repeated if its buckets prove to lie far above the k-th distance.
  static constexpr int max_countings = 3;

  /// Returns the farthest among a sample of the query's k neighbours on the curve. It decides the
  /// speed alone.
  static __device__ __forceinline__ Bits<T> guess_reach(const Probe<T, true>& probe, int64_t k) {
    const TreeQuery<T>& query = probe.query;
    const int64_t span = min<int64_t>(k, query.end - query.begin - 1);
    const int64_t first = clamp<int64_t>(query.home - span / 2, query.begin, query.end - 1 - span);
    const Bits<T> own = probe.measure(first + span * lane_id() / (warp_size - 1)).distance;
    return warp_max(static_cast<std::make_signed_t<Bits<T>>>(own < bits_of(infinity<T>) ? own : 0));
  }

  /// Fills the query's row of the result. walk(list) offers the cloud's candidates to a list.
  template <class Walk>
  static __device__ __forceinline__ void search(const SearchProblem& problem,
                                                const Probe<T, true>& probe, Storage& storage,
                                                Candidate<T> limit, const Walk& walk) {
    const RowList<T> row(problem, probe.query.row, {});
    if (probe.query.begin >= probe.query.end) return row.clear();
    CountingList<T> counted{storage.counts,
                            Buckets::up_to(guess_reach(probe, problem.k), Buckets::octave),
                            problem.k, limit};
#pragma unroll 1
    for (int countings = 1;; ++countings) {
      counted.clear();
      walk(counted);
      const bool fits = counted.last >= Buckets::count / 2 || counted.buckets.base == 0;
      if (fits || countings == max_countings) break;
      counted.buckets = Buckets::up_to(counted.buckets.edge(counted.last + 1).distance, 0);
    }
    counted.scan();

    if (counted.last < Buckets::count) limit = counted.buckets.edge(counted.last + 1, limit);
    const RowList<T> scattered = row.part(0, counted.earlier);
    OfferedList<T, true> rest(row.part(counted.earlier, problem.k), storage.rest, limit);
    ScatteringList<T> scattering{counted, scattered, rest};
    walk(scattering);
    rest.finish();
    scattered.sort_in_place(storage.rest.staged);
    scattered.finish();
  }
};

}  // namespace plait::detail::neighbors::cuda
