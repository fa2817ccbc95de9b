// A top-k list of any length, which a warp keeps sorted in the query's own row of the result.
#pragma once

#include "knn/cuda/sorting_networks.cuh"

namespace plait::detail::neighbors::cuda {

template <class T>
class RowList {
 public:
  /// It needs no shared memory.
  struct Storage {};

  __device__ __forceinline__ RowList(const SearchProblem& problem, int64_t query,
                                     const Storage& /*none*/)
      : problem_(problem),
        first_(query * problem.k),
        slots_(problem.k),
        length_(min(problem.k, problem.references.count() + 1)) {}

  /// Returns the slots [begin, end) as a list of their own. `begin` is at most the references.
  __device__ __forceinline__ RowList part(int64_t begin, int64_t end) const {
    RowList list = *this;
    list.first_ += begin;
    list.slots_ = end - begin;
    list.length_ = min(end, length_) - begin;
    return list;
  }

  __device__ __forceinline__ void clear() const {
    for (int64_t slot = lane_id(); slot < slots_; slot += warp_size) {
      set(slot, Candidate<T>::none());
    }
    __syncwarp();
  }

  __device__ __forceinline__ void set(int64_t slot, Candidate<T> entry) const {
    if constexpr (std::is_integral_v<T>) {
      distances()[slot] = entry.distance;
    } else {
      distances()[slot] = value_of(entry.distance);
    }
    problem_.indices.set(first_ + slot, static_cast<int32_t>(entry.index));
  }

  /// Takes in up to 256 candidates, and returns the k-th distance. `staged` has room for that many.
  __device__ __forceinline__ Bits<T> absorb(Candidate<T>* staged, int count, bool empty) const {
    if (count > 2 * warp_size) {
      sort_and_merge(staged, count, empty ? 0 : length_);
      return last().distance;
    }
#pragma unroll 1
    for (int first = 0; first < count; first += warp_size) {
      const int own = first + lane_id();
      insert(own < count ? staged[own] : Candidate<T>::none());
    }
    return last().distance;
  }

  /// Takes in up to 256 candidates at once. The list holds at most `filled` entries.
  __device__ __forceinline__ void sort_and_merge(Candidate<T>* staged, int count,
                                                 int64_t filled) const {
    count > 4 * warp_size ? sort<8>(staged, count) : sort<4>(staged, count);
    merge(staged, count, min(filled, length_));
  }

  /// Sorts entries that were `set`, 256 at a time. It is quick if each lies near its place.
  __device__ __forceinline__ void sort_in_place(Candidate<T>* staged) const {
    constexpr int batch = 8 * warp_size;
    __syncwarp();
#pragma unroll 1
    for (int64_t sorted = 0; sorted < length_; sorted += batch) {
#pragma unroll
      for (int i = 0; i < batch; i += warp_size) {
        staged[i + lane_id()] = at(min(sorted + i + lane_id(), length_ - 1));
      }
      __syncwarp();
      sort_and_merge(staged, static_cast<int>(min<int64_t>(length_ - sorted, batch)), sorted);
    }
  }

  /// Inserts each lane's candidate. Entries move up in one pass from the end, each by the number of
  /// candidates that come before it.
  __device__ __forceinline__ void insert(Candidate<T> candidate) const {
    candidate = sort_lanes(candidate);
    const int64_t place =
        lane_id() + partition_point(0, length_, [&](int64_t slot) { return at(slot) < candidate; });
    const int64_t lowest = __shfl_sync(all_lanes, place, 0);
    for (int64_t end = length_; end > lowest; end -= warp_size) {
      const int64_t slot = end - 1 - lane_id();
      const Candidate<T> entry = at(max(slot, lowest));
      int shift = 0;
#pragma unroll
      for (int step = warp_size / 2; step > 0; step /= 2) {
        shift += candidate.in_lane(shift + step - 1) < entry ? step : 0;
      }
      shift += candidate.in_lane(shift) < entry ? 1 : 0;
      __syncwarp();
      if (slot >= lowest && slot + shift < length_) set(slot + shift, entry);
    }
    __syncwarp();
    if (place < length_) set(place, candidate);
    __syncwarp();
  }

  __device__ __forceinline__ Candidate<T> last() const { return at(length_ - 1); }

  __device__ __forceinline__ void finish() const {
    if constexpr (std::is_floating_point_v<T>) {
      if (!problem_.root) return;
      __syncwarp();
      for (int64_t slot = lane_id(); slot < length_; slot += warp_size) {
        distances()[slot] = square_root(distances()[slot]);
      }
    }
  }

 private:
  template <int Depth>
  static __device__ __forceinline__ void sort(Candidate<T>* staged, int count) {
    Candidate<T> own[Depth];
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      const int place = i * warp_size + lane_id();
      own[i] = place < count ? staged[place] : Candidate<T>::none();
    }
    sort_warp(own);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Depth; ++i) staged[lane_id() * Depth + i] = own[i];
    __syncwarp();
  }

  /// Merges sorted candidates with the first `kept` entries, 32 at a time from the end. Comparing
  /// the last 32 entries with the last 32 candidates in reverse, and keeping the later of each
  /// pair, gives the last 32 of both.
  __device__ __forceinline__ void merge(const Candidate<T>* sorted, int count, int64_t kept) const {
    constexpr Candidate<T> earliest{0, 0};
#pragma unroll 1
    while (count > 0) {
      const int64_t from = kept - warp_size + lane_id();
      const int64_t to = from + count;
      const Candidate<T> entry = from >= 0 ? at(from) : earliest;
      const Candidate<T> candidate = lane_id() < count ? sorted[count - 1 - lane_id()] : earliest;
      const int entries = __popc(__ballot_sync(all_lanes, candidate < entry));
      if (kept + count - warp_size < length_) {
        const auto merged = merge_lanes<warp_size>(choose(candidate < entry, entry, candidate));
        __syncwarp();
        if (to >= 0 && to < length_) set(to, merged);
      }
      kept -= entries;
      count -= warp_size - entries;
    }
    __syncwarp();
  }

  __device__ __forceinline__ T* distances() const {
    return static_cast<T*>(problem_.distances) + first_;
  }
  __device__ __forceinline__ Candidate<T> at(int64_t slot) const {
    // The low half of an int64 index is the whole of it.
    const auto* words = static_cast<const uint32_t*>(problem_.indices.data);
    return {words[(first_ + slot) * (problem_.indices.size / 4)], bits_of(distances()[slot])};
  }

  const SearchProblem& problem_;
  /// The place of the first slot in the result.
  int64_t first_;
  int64_t slots_;
  /// Entries past this stay missing.
  int64_t length_;
};

/// From this k on, candidates wait until there are many, since a pass over the list is long.
inline constexpr int min_buffered_neighbors = 257;

/// A RowList that each lane offers one candidate at a time. If it is `Buffered`, they wait in
/// shared memory, and its `worst` lags behind.
template <class T, bool Buffered>
class OfferedList {
  static constexpr int capacity = 8 * warp_size;

 public:
  struct Storage {
    Candidate<T> staged[Buffered ? capacity : 1];
  };

  __device__ __forceinline__ OfferedList(const SearchProblem& problem, int64_t query,
                                         Storage& storage, Candidate<T> limit)
      : OfferedList({problem, query, {}}, storage, limit) {}
  __device__ __forceinline__ OfferedList(const RowList<T>& list, Storage& storage,
                                         Candidate<T> limit)
      : list_(list), staged_(storage.staged), worst_(limit) {
    list_.clear();
  }

  /// Only a candidate that comes before this can enter.
  __device__ __forceinline__ Candidate<T> worst() const { return worst_; }

  __device__ __forceinline__ void offer(Candidate<T> candidate) {
    const unsigned takers = __ballot_sync(all_lanes, candidate < worst_);
    if (takers == 0) return;
    if constexpr (Buffered) {
      if (candidate < worst_) staged_[waiting_ + __popc(takers & lanes_below())] = candidate;
      waiting_ += __popc(takers);
      if (waiting_ > capacity - warp_size) flush();
    } else {
      list_.insert(choose(candidate < worst_, candidate, Candidate<T>::none()));
      tighten();
    }
  }

  __device__ __forceinline__ void finish() {
    if constexpr (Buffered) {
      if (waiting_ > 0) flush();
    }
    list_.finish();
  }

 private:
  __device__ __forceinline__ void flush() {
    __syncwarp();
    list_.sort_and_merge(staged_, waiting_, taken_);
    taken_ += waiting_;
    waiting_ = 0;
    tighten();
  }

  __device__ __forceinline__ void tighten() {
    const Candidate<T> last = list_.last();
    worst_ = choose(last < worst_, last, worst_);
  }

  RowList<T> list_;
  Candidate<T>* staged_;
  Candidate<T> worst_;
  int waiting_ = 0;
  int64_t taken_ = 0;
};

}  // namespace plait::detail::neighbors::cuda
