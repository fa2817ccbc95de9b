// The filter on the GPU: a float16 GEMM proposes candidates, and exact distances re-rank them.
//
// A first pass over a sample bounds each query's k-th score. A second proposes every reference that
// the error bound cannot reject. The proposals' own scores then tighten the bound, and the exact
// distance ranks those that are still in question. scores.cu has the two passes. In the kernels
// here, a warp owns a query.
#include "knn/cuda/filter.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int warps = measuring_warps;

/// The chunk of queries that is being searched.
struct Chunk {
  int64_t first;
  int64_t count;
  const void* scale;
  const float* reference_move;
  const float* half_norms;
  const float* moves;
  Proposals proposals;
  Unresolved unresolved;
};

/// Returns a threshold that every true neighbour's accumulator is below, given the accumulators of
/// `count` distinct references.
template <class T, class Value>
__device__ __forceinline__ float threshold_from(const SearchProblem& problem, const Chunk& chunk,
                                                int64_t query, int count, const Value& value) {
  return distance_threshold(
      problem.queries.dims, problem.limit<T>(),
      bound_of_kth(count, bounding_scores(problem), value), chunk.half_norms[query],
      fmaxf(chunk.moves[query], *chunk.reference_move), *static_cast<const T*>(chunk.scale));
}

/// Sets each query's threshold from the first pass. A warp owns a query, padding included.
template <class T>
__global__ void threshold_kernel(const __grid_constant__ SearchProblem problem, Chunk chunk,
                                 const float* minima, int groups) {
  const int64_t query = int64_t{blockIdx.x} * warps + warp_id();
  const float half_norm = chunk.half_norms[query];
  const auto minimum = [&](int i) { return minima[query * groups + i]; };
  const float threshold = isfinite(half_norm)
                              ? threshold_from<T>(problem, chunk, query, groups, minimum)
                              : -infinity<float>;
  if (lane_id() == 0) {
    chunk.proposals.thresholds[query] = threshold;
    chunk.proposals.counts[query] = 0;
    if (chunk.first + query == 0) *chunk.unresolved.count = 0;
  }
}

/// Ranks the proposals by exact distance. A warp owns a query, and a lane one proposal at a time.
template <class T, bool Together, bool Buffered>
__global__ void rank_kernel(const __grid_constant__ SearchProblem problem, Chunk chunk,
                            StridedOrder order) {
  const int64_t local = int64_t{blockIdx.x} * warps + warp_id();
  if (local >= chunk.count) return;
  const int64_t query = chunk.first + local;
  const Proposal* entries = chunk.proposals.entries + local * chunk.proposals.capacity;
  const float half_norm = chunk.half_norms[local];
  if (chunk.proposals.counts[local] > chunk.proposals.capacity || half_norm == -infinity<float>) {
    if (lane_id() == 0) chunk.unresolved.rows[atomicAdd(chunk.unresolved.count, 1)] = query;
    return;
  }

  const int count = static_cast<int>(chunk.proposals.counts[local]);
  const auto usable_score = [&](int i) {
    return entries[i].accumulator == -infinity<float> ? infinity<float> : entries[i].accumulator;
  };
  const float threshold =
      count > 0 ? threshold_from<T>(problem, chunk, local, count, usable_score) : 0;

  __shared__ typename OfferedList<T, Buffered>::Storage storages[warps];
  OfferedList<T, Buffered> list(problem, query, storages[warp_id()], Candidate<T>::none());
  __shared__ uint32_t queues[warps][2 * warp_size];
  uint32_t (&queue)[2 * warp_size] = queues[warp_id()];
  for (int next = 0, waiting = 0; next < count || waiting > 0;) {
    for (; next < count && waiting < warp_size; next += warp_size) {
      const Proposal proposal = entries[min(next + lane_id(), count - 1)];
      const bool kept = next + lane_id() < count && proposal.accumulator < threshold;
      const unsigned keepers = __ballot_sync(all_lanes, kept);
      if (kept) queue[waiting + __popc(keepers & lanes_below())] = proposal.place;
      waiting += __popc(keepers);
    }
    if (waiting == 0) break;
    __syncwarp();
    Candidate<T> candidate = Candidate<T>::none();
    const int64_t row = lane_id() < waiting ? order.row_at(queue[waiting - 1 - lane_id()]) : 0;
    const T distance =
        measure_lanes<false, Together, T>(problem, query, row, min(waiting, +warp_size));
    if (distance <= problem.limit<T>() && !(problem.exclude_self && row == query)) {
      candidate = {static_cast<uint32_t>(row), bits_of(distance)};
    }
    waiting = max(0, waiting - warp_size);
    __syncwarp();
    list.offer(candidate);
  }
  list.finish();
}

template <class T>
void rank_proposals(const Operation& op, const FilterIndex& index, const SearchProblem& problem,
                    const FilterPasses& passes) {
  const Rows<T> queries = problem.queries.rows<T>();
  const int64_t references = problem.references.count();
  const T* frame = index.frame.data<T>();
  const auto rank = visit_ranking<T>(
      problem, [&]<bool Together, bool Buffered>() { return rank_kernel<T, Together, Buffered>; });
  constexpr int threads = warps * warp_size;

  for (int64_t first = 0; first < queries.count; first += passes.chunk()) {
    const int64_t count = min(passes.chunk(), queries.count - first);
    const Chunk chunk{first,
                      count,
                      frame + queries.dims,
                      index.norms.data<float>() + index.norms.size() - 1,
                      passes.half_norms(),
                      passes.moves(),
                      passes.proposals(),
                      passes.unresolved()};
    passes.round(one_cloud(queries[first], problem.queries.dtype, count, queries.dims), frame);
    passes.sample(count);
    launch(op, threshold_kernel<T>, {FilterPasses::padded(count) / warps, threads}, problem, chunk,
           passes.minima(), passes.groups());
    passes.propose(count);
    launch(op, rank, {ceil_div<int64_t>(count, warps), threads}, problem, chunk,
           strided_order(references));
  }
}

}  // namespace

FilterPasses::FilterPasses(const Operation& op, const FilterIndex& index,
                           const SearchProblem& problem)
    : FilterPasses(
          op, index, problem,
          plan_filter(problem.queries.count(), problem.references.count(), problem.references.dims,
                      problem.k, limits_of(op.device()).multiprocessors)) {}

FilterPasses::FilterPasses(const Operation& op, const FilterIndex& index,
                           const SearchProblem& problem, const FilterPlan& plan)
    : op_(op),
      index_(index),
      references_(problem.references),
      plan_(plan),
      reference_norms_(allowed_norms(op, index, RowOrder::strided, problem, masked_norms_)) {
  const int64_t queries = problem.queries.count();
  proposals_.capacity = plan_.capacity;
  memory_ = cut_scratch(op, [&](const auto& take) {
    take(rounded_, plan_.chunk * steps_of(references_.dims) * step_columns);
    take(half_norms_, plan_.chunk);
    take(moves_, plan_.chunk);
    take(minima_, plan_.chunk * groups());
    take(proposals_.thresholds, plan_.chunk);
    take(proposals_.counts, plan_.chunk);
    take(proposals_.entries, min(plan_.chunk, queries) * plan_.capacity);
    take(unresolved_.rows, queries);
    take(unresolved_.count, 1);
  });
}

ScoreOperands FilterPasses::operands(int64_t count) const {
  return {rounded_, index_.operands.data(),        reference_norms_,
          count,    tiles_of(references_.count()), steps_of(references_.dims)};
}

void FilterPasses::round(const Clouds& queries, const void* frame) const {
  const int64_t count = queries.count();
  const OperandLayout layout =
      streams_queries(op_, steps_of(queries.dims))
          ? OperandLayout{RowOrder::given, FragmentLayout::matrices, bundle_tiles / 2}
          : OperandLayout{RowOrder::given, FragmentLayout::rows};
  round_rows(op_,
             {{queries}, layout, padded(count) / score_tile, frame, rounded_, half_norms_, moves_});
}

void search_filter(const Operation& op, const FilterIndex& index, const SearchProblem& problem) {
  const FilterPasses passes(op, index, problem);
  visit_points(problem.queries.dtype,
               [&]<class T>(T) { rank_proposals<T>(op, index, problem, passes); });
  search_unresolved(op, problem, {passes.unresolved().rows, passes.unresolved().count});
}

}  // namespace plait::detail::neighbors::cuda
