// The walker that finds a radius graph with the filter. A query's radius gives its threshold, so
// there is no first pass. A lane measures one proposal at a time.
#pragma once

#include "knn/cuda/product_filter.cuh"
#include "knn/graph/cuda/rows.cuh"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::neighbors::cuda {

/// Visits the proposals of the queries from `first` on, or all references if they were too many.
/// `Together` is measures_together.
template <class T, bool Together>
struct ProposalWalker {
  static_assert(graph_warps <= measuring_warps);
  using Real = T;

  /// It has all the queries, and one cloud's references, which begin at `first_reference`.
  SearchProblem problem;
  int64_t first_reference;
  Proposals proposals;
  StridedOrder order;
  SquareLimits limits;
  int64_t first;
  int64_t turns;
  int64_t layers;

  __device__ __forceinline__ int64_t row_at(int64_t turn) const { return first + turn; }

  __device__ __forceinline__ bool is_shared(int64_t turn) const {
    return proposals.counts[turn] > min<int64_t>(proposals.capacity, max_unshared_proposals);
  }

  /// Whether a query has no neighbours, as is plain from its own values.
  __device__ __forceinline__ bool is_isolated(int64_t query, T limit) const {
    bool finite = true;
    bool zero = true;
    for (int axis = lane_id(); axis < problem.queries.dims; axis += warp_size) {
      finite &= isfinite(problem.queries.rows<T>()[query][axis]);
      zero &= problem.queries.rows<T>()[query][axis] == 0;
    }
    return !__all_sync(all_lanes, finite) || (limit < 0 && __all_sync(all_lanes, zero));
  }

  template <class Visit>
  __device__ __forceinline__ void walk(int64_t turn, const Visit& visit) const {
    const int64_t query = first + turn;
    const auto limit = static_cast<T>(limits[query]);
    const bool listed = proposals.counts[turn] <= proposals.capacity;
    if (!listed && is_isolated(query, limit)) return;
    const int64_t count = listed ? proposals.counts[turn] : order.count;
    const int64_t stride = is_shared(turn) ? warp_size * gridDim.y : warp_size;
    const Proposal* const entries = proposals.entries + turn * proposals.capacity;
    for (int64_t base = blockIdx.y * warp_size; base < count; base += stride) {
      const int64_t i = min(base + lane_id(), count - 1);
      const int64_t row = listed ? order.row_at(entries[i].place) : i;
      const auto lanes = static_cast<int>(min<int64_t>(count - base, warp_size));
      T distance = problem.products ? measure_lanes<true, Together, T>(problem, query, row, lanes)
                                    : measure_lanes<false, Together, T>(problem, query, row, lanes);
      if (!is_present(stored_references(problem), problem.allowed, row)) distance = infinity<T>;
      visit(distance, static_cast<uint32_t>(first_reference + row),
            distance <= limit && !(problem.exclude_self && first_reference + row == query));
    }
  }
};

/// Sets the thresholds of a chunk, padding included. A query for which the bound does not hold gets
/// too many proposals. `bounds` are those of inner products, and null for distances.
template <class T, class Walker>
void set_thresholds(const Operation& op, const FilterIndex& index, const FilterPasses& passes,
                    const Walker& walker, const ProductBound<T>* bounds, RowCounts counts) {
  const int dims = walker.problem.queries.dims;
  const T* const scale = index.frame.data<T>() + dims;
  const float* const reference_move = index.norms.data<float>() + index.norms.size() - 1;
  const float* const half_norms = passes.half_norms();
  const float* const moves = passes.moves();
  for_each(op, FilterPasses::padded(walker.turns), [=] __device__(int64_t turn) {
    float threshold = -infinity<float>;
    bool holds = true;
    if (turn < walker.turns && !counts.stopped()) {
      const auto limit = static_cast<T>(walker.limits[walker.first + turn]);
      holds = bounds != nullptr ? bounds[turn].holds() : isfinite(half_norms[turn]);
      if (holds && bounds != nullptr) {
        threshold = bounds[turn].threshold_for_distance(limit);
      } else if (holds && limit >= 0) {
        threshold = distance_threshold(dims, limit, infinity<double>, half_norms[turn],
                                       fmaxf(moves[turn], *reference_move), *scale);
      }
    }
    walker.proposals.thresholds[turn] = threshold;
    walker.proposals.counts[turn] = holds ? 0 : UINT32_MAX;
  });
}

/// The filter's index and scratch memory for one cloud.
template <class T>
class CloudFilter {
 public:
  /// `search` has the cloud's own queries and references. Without an index, it builds one.
  CloudFilter(const Operation& op, const SearchProblem& search, const FilterIndex* given)
      : op_(op),
        search_(search),
        built_(given != nullptr
                   ? FilterIndex()
                   : build_filter(op, stored_references(search), search.products, false)),
        index_(given != nullptr ? *given : built_) {}

  /// Lists the proposals of a walker's queries, and gives them to it.
  template <class Walker>
  void propose(const FilterPlan& plan, Walker& walker, const RowCounts& counts) {
    if (!passes_ || proposals().capacity != plan.capacity) {
      scaled_.reset();
      passes_.emplace(op_, index_, search_, plan);
      const Clouds& queries = search_.queries;
      if (search_.products) scaled_.emplace(op_, min(plan.chunk, queries.count()), queries.dims);
    }
    walker.proposals = proposals();
    const Clouds own = slice(walker.problem.queries, walker.first, walker.first + walker.turns);
    if (scaled_) {
      scaled_->round(op_, own, index_, *passes_);
    } else {
      passes_->round(own, index_.frame.data());
    }
    set_thresholds<T>(op_, index_, *passes_, walker, scaled_ ? scaled_->bounds() : nullptr, counts);
    passes_->propose(walker.turns);
  }

  const Proposals& proposals() const { return passes_->proposals(); }

 private:
  const Operation& op_;
  SearchProblem search_;
  FilterIndex built_;
  const FilterIndex& index_;
  std::optional<FilterPasses> passes_;
  std::optional<ScaledQueries<T>> scaled_;
};

}  // namespace plait::detail::neighbors::cuda
