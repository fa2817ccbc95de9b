// The bitonic top-k, a list for warp_scan.cuh. A warp keeps a query's K best references in order,
// and merges 32 candidates at a time into them with a sorting network.
#include "knn/cuda/warp_scan.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

/// A sorted list of K entries, with entry i in lane i % 32. Between tiles it is kept in shared
/// memory.
template <class T, int K>
class BitonicList {
  static constexpr int depth = K / warp_size;
  /// Up to this many candidates are cheaper to insert one by one than to sort.
  static constexpr int few = depth == 1 ? 14 : 10;
  using Entry = Candidate<T>;

 public:
  using Storage = Entry[depth][warp_size];

  __device__ __forceinline__ BitonicList(const SearchProblem& problem, int64_t query,
                                         Storage& entries)
      : problem_(problem), query_(query), entries_(entries) {}

  __device__ __forceinline__ void clear() const {
#pragma unroll
    for (int i = 0; i < depth; ++i) entries_[i][lane_id()] = Entry::none();
  }

  /// Takes in candidates, and returns the k-th distance.
  __device__ __forceinline__ Bits<T> absorb(const Entry* staged, int count, bool empty) const {
    Entry best[depth];
#pragma unroll
    for (int i = 0; i < depth; ++i) best[i] = entries_[i][lane_id()];
    int next = 0;
#pragma unroll 1
    for (; count - next > few; next += warp_size) {
      const int own = next + lane_id();
      const Entry sorted = sort_lanes(own < count ? staged[own] : Entry::none());
      if (empty && next == 0) {
        best[0] = sorted;
      } else {
        merge(best, sorted);
      }
    }
#pragma unroll 1
    for (; next < count; ++next) insert(best, staged[next]);
#pragma unroll
    for (int i = 0; i < depth; ++i) entries_[i][lane_id()] = best[i];
    __syncwarp();
    const auto last = static_cast<unsigned>(problem_.k - 1);
    return entries_[last / warp_size][last % warp_size].distance;
  }

  __device__ __forceinline__ void finish() const {
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const Entry entry = entries_[i][lane_id()];
      const int slot = i * warp_size + lane_id();
      if (slot < problem_.k) problem_.write(query_, slot, value_of(entry.distance), entry.index);
    }
  }

 private:
  /// Merges 32 sorted candidates. The element-wise minimum of an ascending and a descending
  /// sequence is bitonic, and holds the K best.
  static __device__ __forceinline__ void merge(Entry (&best)[depth], Entry sorted) {
    const Entry reversed = sorted.across(warp_size - 1);
    best[depth - 1] = choose(reversed < best[depth - 1], reversed, best[depth - 1]);
    merge_own<depth>(best);
#pragma unroll
    for (int i = 0; i < depth; ++i) best[i] = merge_lanes<warp_size>(best[i]);
  }

  static __device__ __forceinline__ void insert(Entry (&best)[depth], Entry candidate) {
    Entry carried = candidate;
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const Entry rotated = best[i].in_lane(lane_id() + warp_size - 1);
      const Entry before = choose(lane_id() == 0, carried, rotated);
      carried = rotated;
      best[i] = choose(candidate < best[i], choose(candidate < before, before, candidate), best[i]);
    }
  }

  const SearchProblem& problem_;
  int64_t query_;
  Storage& entries_;
};

template <class T, int K = warp_size>
void search_with_capacity(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  if constexpr (K < max_bitonic_neighbors) {
    if (problem.k > K) return search_with_capacity<T, 2 * K>(op, problem, subset);
  }
  launch_scan<T, BitonicList<T, K>>(op, problem, subset);
}

}  // namespace

void search_bitonic(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  visit_points(problem.queries.dtype,
               [&]<class T>(T) { search_with_capacity<T>(op, problem, subset); });
}

}  // namespace plait::detail::neighbors::cuda
