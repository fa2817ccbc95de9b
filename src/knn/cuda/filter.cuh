// What the GPU's filters for distances and for inner products share.
#pragma once

#include "knn/cuda/row_list.cuh"
#include "knn/cuda/scores.hpp"

namespace plait::detail::neighbors::cuda {

/// Maps a float's bits to an integer that orders as the float does. The map is its own inverse.
__device__ __forceinline__ int32_t flip_negatives(int32_t bits) {
  return bits < 0 ? bits ^ INT32_MAX : bits;
}

/// Returns a value that k, or a few more, of `count` values do not exceed. With fewer than k values
/// it is infinity.
template <class Value>
__device__ __forceinline__ float bound_of_kth(int count, int64_t k, const Value& value) {
  if (count < k) return infinity<float>;
  const auto key = [&](int i) { return flip_negatives(__float_as_int(value(i))); };
  int32_t min_key = INT32_MAX;
  int32_t max_key = INT32_MIN;
  for (int i = lane_id(); i < count; i += warp_size) {
    min_key = min(min_key, key(i));
    max_key = max(max_key, key(i));
  }
  int64_t low = int64_t{warp_min(min_key)} - 1;
  int64_t high = warp_max(max_key);
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    int within = 0;
#pragma unroll 4

    for (int i = lane_id(); i < count; i += warp_size) within += key(i) <= middle ? 1 : 0;
    within = __reduce_add_sync(all_lanes, within);
    (within < k ? low : high) = middle;
    if (within >= k && within <= k + k / 16) break;
  }
  return __int_as_float(flip_negatives(static_cast<int32_t>(high)));
}

/// The queries that the filter leaves to the brute-force search.
struct Unresolved {
  int64_t* rows;
  unsigned long long* count;
};

/// The two passes over one chunk of queries at a time, and their scratch memory.
class FilterPasses {
 public:
  FilterPasses(const Operation& op, const FilterIndex& index, const SearchProblem& problem);

  /// Returns how many queries go through at once.
  int64_t chunk() const { return plan_.chunk; }
  /// Returns the number of a chunk's queries, with the padding that both passes score too.
  static int64_t padded(int64_t count) {
    return ceil_div<int64_t>(count, block_queries) * block_queries;
  }

  /// Rounds a chunk in a frame, and runs the first pass.
  void sample(const Clouds& queries, const void* frame) const;
  /// Runs the second pass on the `count` queries of that chunk.
  void propose(int64_t count) const { cuda::propose(op_, operands(count), proposals()); }

  /// These two are what rounding_kernel found for the chunk.
  const float* half_norms() const { return half_norms_.data(); }
  const float* moves() const { return moves_.data(); }
  /// Returns the first pass's result, [queries, groups].
  const float* minima() const { return minima_.data(); }
  int groups() const { return plan_.runs * run_groups; }
  Proposals proposals() const {
    return {thresholds_.data(), counts_.data(), entries_.data(), plan_.capacity};
  }

 private:
  ScoreOperands operands(int64_t count) const;

  const Operation& op_;
  const FilterIndex& index_;
  Clouds references_;
  FilterPlan plan_;
  Array rounded_;
  Scratch<float> half_norms_;
  Scratch<float> moves_;
  Scratch<float> minima_;
  Scratch<float> thresholds_;
  Scratch<uint32_t> counts_;
  Scratch<Proposal> entries_;
};

}  // namespace plait::detail::neighbors::cuda
