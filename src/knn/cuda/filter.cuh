// What the GPU's filters for distances and for inner products share.
#pragma once

#include "knn/cuda/measure.cuh"
#include "knn/cuda/rounding.cuh"
#include "knn/cuda/row_list.cuh"
#include "knn/cuda/scores.hpp"

namespace plait::detail::neighbors::cuda {

/// Maps a float's bits to an integer that orders as the float does. The map is its own inverse.
__device__ __forceinline__ int32_t flip_negatives(int32_t bits) {
  return bits < 0 ? bits ^ INT32_MAX : bits;
}

/// Returns a key that k, or a few more, of a warp's keys do not exceed. `for_own(visit)` visits a
/// lane's keys.
template <class ForOwn>
__device__ __forceinline__ int32_t bisect_keys(int64_t k, const ForOwn& for_own) {
  const int32_t infinite = __float_as_int(infinity<float>);
  int32_t min_key = INT32_MAX;
  int32_t max_key = INT32_MIN;
  for_own([&](int32_t key) {
    min_key = min(min_key, key);
    max_key = max(max_key, key < infinite ? key : INT32_MIN);
  });
  int64_t low = int64_t{warp_min(min_key)} - 1;
  const int32_t past_finite = warp_max(max_key) + 1;
  int64_t high = past_finite;
  while (high - low > 1) {
    const auto middle = static_cast<int32_t>(low + (high - low) / 2);
    int within = 0;
    for_own([&](int32_t key) { within += key <= middle ? 1 : 0; });
    within = __reduce_add_sync(all_lanes, within);
    (within < k ? low : high) = middle;
    if (within >= k && within <= k + k / 16) break;
  }
  return high == past_finite ? infinite : static_cast<int32_t>(high);
}

/// Returns a value that k, or a few more, of `count` values do not exceed. With fewer than k values
/// it is infinity. For a small k it reads them once, and keeps the least of each of 256 groups.
template <class Value>
__device__ __forceinline__ float bound_of_kth(int count, int64_t k, const Value& value) {
  constexpr int held = 8;
  if (count < k) return infinity<float>;
  const auto key = [&](int i) { return flip_negatives(__float_as_int(value(i))); };
  int32_t bound = 0;
  if (k <= held * warp_size / 4 || count <= held * warp_size) {
    int32_t least[held];
#pragma unroll
    for (int32_t& own : least) own = __float_as_int(infinity<float>);
    for (int first = lane_id(); first < count; first += held * warp_size) {
#pragma unroll
      for (int i = 0; i < held; ++i) {
        const int32_t own = key(min(first + i * warp_size, count - 1));
        if (first + i * warp_size < count) least[i] = min(least[i], own);
      }
    }
    bound = bisect_keys(k, [&](const auto& visit) {
#pragma unroll
      for (const int32_t own : least) visit(own);
    });
  } else {
    bound = bisect_keys(k, [&](const auto& visit) {
#pragma unroll 4
      for (int i = lane_id(); i < count; i += warp_size) visit(key(i));
    });
  }
  return __int_as_float(flip_negatives(bound));
}

/// Returns a threshold that every true neighbour's accumulator is below, if k references' are at
/// most `kth`, and no distance above `limit` is kept. The half norm is the query's, and the move
/// the larger of its and the references'.
template <class T>
__device__ __forceinline__ float distance_threshold(int dims, T limit, double kth, float half_norm,
                                                    float move, T scale) {
  const FilterBound<T> bound(half_rounding(dims, move), dims, scale, 2.0 * half_norm);
  const double reach = min<double>(bound.distance_for(2 * (kth + half_norm)), limit);
  return nextafterf(__double2float_ru(bound.score_for(reach) / 2 - half_norm), infinity<float>);
}

/// Returns how many scores bound the k-th distance, since one of the best may be the query itself.
PLAIT_INLINE int64_t bounding_scores(const SearchProblem& problem) {
  return problem.k + (problem.exclude_self ? 1 : 0);
}

/// Returns choose<Together, Buffered>(), with how a search's ranking measures and keeps its list.
template <class T, class Choose>
auto visit_ranking(const SearchProblem& problem, const Choose& choose) {
  constexpr bool may_share = sizeof(T) == 4;
  const bool together = measures_together(problem);
  if (problem.k >= min_buffered_neighbors) {
    return together ? choose.template operator()<may_share, true>()
                    : choose.template operator()<false, true>();
  }
  return together ? choose.template operator()<may_share, false>()
                  : choose.template operator()<false, false>();
}

/// The queries that the filter leaves to the brute-force search.
struct Unresolved {
  int64_t* rows;
  unsigned long long* count;
};

/// Makes one allocation for several arrays, since each delays the first launch. `cut(take)` calls
/// take(pointer, count) for each array, which sets the pointer.
template <class Cut>
Array cut_scratch(const Operation& op, const Cut& cut) {
  constexpr int64_t alignment = 256;
  int64_t bytes = 0;
  const auto pass = [&]<class T>(T*, int64_t count) {
    bytes += ceil_div<int64_t>(count * sizeof(T), alignment) * alignment;
  };
  cut(pass);
  Array memory = op.scratch(DType::uint8, {bytes});
  bytes = 0;
  cut([&]<class T>(T*& pointer, int64_t count) {
    pointer = reinterpret_cast<T*>(memory.mutable_data<uint8_t>() + bytes);
    pass(pointer, count);
  });
  return memory;
}

/// The two passes over one chunk of queries at a time, and their scratch memory.
class FilterPasses {
 public:
  FilterPasses(const Operation& op, const FilterIndex& index, const SearchProblem& problem);
  FilterPasses(const Operation& op, const FilterIndex& index, const SearchProblem& problem,
               const FilterPlan& plan);

  /// Returns how many queries go through at once.
  int64_t chunk() const { return plan_.chunk; }
  /// Returns the number of a chunk's queries, with the padding that both passes score too.
  static int64_t padded(int64_t count) {
    return ceil_div<int64_t>(count, block_queries) * block_queries;
  }

  /// Rounds a chunk in a frame.
  void round(const Clouds& queries, const void* frame) const;
  /// These run the first and the second pass on the `count` queries of that chunk.
  void sample(int64_t count) const {
    find_minima(op_, operands(count), {minima_, plan_.runs, plan_.run_shift});
  }
  void propose(int64_t count) const { cuda::propose(op_, operands(count), proposals()); }

  /// These two are what round_rows found for the chunk.
  const float* half_norms() const { return half_norms_; }
  const float* moves() const { return moves_; }
  /// Returns the first pass's result, [queries, groups].
  const float* minima() const { return minima_; }
  int groups() const { return plan_.runs * run_groups; }
  const Proposals& proposals() const { return proposals_; }
  /// The first chunk must clear the count.
  const Unresolved& unresolved() const { return unresolved_; }

 private:
  ScoreOperands operands(int64_t count) const;

  const Operation& op_;
  const FilterIndex& index_;
  Clouds references_;
  FilterPlan plan_;
  Array memory_;
  Array masked_norms_;
  const float* reference_norms_;
  Float16* rounded_ = nullptr;
  float* half_norms_ = nullptr;
  float* moves_ = nullptr;
  float* minima_ = nullptr;
  Proposals proposals_{};
  Unresolved unresolved_{};
};

}  // namespace plait::detail::neighbors::cuda
