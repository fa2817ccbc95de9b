// Finds a radius graph with the filter on the GPU. A query's radius gives its threshold, so there
// is no first pass. A lane measures one proposal at a time.
#include "knn/cuda/product_filter.cuh"
#include "knn/graph/cuda/rows.cuh"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

/// Visits the proposals of the queries from `first` on, or all references if they were too many.
template <class T>
struct ProposalWalker {
  using Real = T;

  SearchProblem problem;
  Proposals proposals;
  StridedOrder order;
  SquareLimits limits;
  int64_t first;
  int64_t turns;

  __device__ __forceinline__ int64_t row_at(int64_t turn) const { return first + turn; }

  __device__ __forceinline__ bool is_shared(int64_t turn) const {
    return proposals.counts[turn] > proposals.capacity;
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
    const bool listed = !is_shared(turn);
    if (!listed && is_isolated(query, limit)) return;
    const int64_t count = listed ? proposals.counts[turn] : order.count;
    const int64_t stride = listed ? warp_size : warp_size * gridDim.y;
    const Proposal* const entries = proposals.entries + turn * proposals.capacity;
    for (int64_t base = blockIdx.y * warp_size; base < count; base += stride) {
      const int64_t i = min(base + lane_id(), count - 1);
      const int64_t row = listed ? order.row_at(entries[i].place) : i;
      const auto lanes = static_cast<int>(min<int64_t>(count - base, warp_size));
      T distance = problem.products ? measure_lanes<true, false, T>(problem, query, row, lanes)
                                    : measure_lanes<false, false, T>(problem, query, row, lanes);
      if (!is_present(stored_references(problem), problem.allowed, row)) distance = infinity<T>;
      visit(distance, static_cast<uint32_t>(row),
            distance <= limit && !(problem.exclude_self && row == query));
    }
  }
};

/// Sets the thresholds of a chunk, padding included. A query for which the bound does not hold gets
/// too many proposals. `bounds` are those of inner products, and null for distances.
template <class T>
void set_thresholds(const Operation& op, const FilterIndex& index, const FilterPasses& passes,
                    const ProposalWalker<T>& walker, const ProductBound<T>* bounds,
                    RowCounts counts) {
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
    walker.proposals.counts[turn] = holds ? 0 : walker.proposals.capacity + 1;
  });
}

template <class T>
RadiusGraph find_graph(const Operation& op, const GraphProblem& problem,
                       const SearchProblem& search, const FilterIndex* given) {
  const Clouds& queries = problem.queries;
  const Clouds& references = problem.references;
  const FilterPlan plan = plan_radius_filter(queries.count(), references.count(), references.dims);
  const int64_t chunks = ceil_div(queries.count(), plan.chunk);
  GraphBuilder builder(op, problem, chunks, true,
                       clamp<int64_t>(references.count() / references_per_slice, 1, max_slices));
  FilterIndex built;
  if (given == nullptr) {
    built = search.products ? build_product_index(op, references, false)
                            : build_filter_index(op, stored_references(search), false);
  }
  const FilterIndex& index = given != nullptr ? *given : built;
  const FilterPasses passes(op, index, search, plan);
  std::optional<ScaledQueries<T>> scaled;
  if (search.products) scaled.emplace(op, min(plan.chunk, queries.count()), queries.dims);

  const auto walker_of = [&](int64_t chunk, bool proposes) {
    const int64_t first = chunk * plan.chunk;
    const ProposalWalker<T> walker{search,
                                   passes.proposals(),
                                   strided_order(references.count()),
                                   builder.limits(),
                                   first,
                                   min(plan.chunk, queries.count() - first)};
    if (!proposes) return walker;
    const Clouds own = slice(queries, first, first + walker.turns);
    if (scaled) {
      scaled->round(op, own, index, passes);
    } else {
      passes.round(own, index.frame.data());
    }
    set_thresholds<T>(op, index, passes, walker, scaled ? scaled->bounds() : nullptr,
                      builder.counts(chunk));
    passes.propose(walker.turns);
    return walker;
  };
  for (int64_t chunk = 0; chunk < chunks; ++chunk) builder.count(walker_of(chunk, true), chunk);
  builder.allocate();
  for (int64_t chunk = chunks - 1; chunk >= 0;
       --chunk) {  // the last one's proposals are still there
    builder.fill(walker_of(chunk, chunk < chunks - 1 && builder.walks_again(chunk)), chunk);
  }
  return builder.finish();
}

}  // namespace

RadiusGraph graph_by_filter(const Operation& op, const GraphProblem& problem,
                            const SearchProblem& search, const FilterIndex* index) {
  return visit_points(problem.queries.dtype,
                      [&]<class T>(T) { return find_graph<T>(op, problem, search, index); });
}

}  // namespace plait::detail::neighbors::cuda
