// The filter for inner products on the GPU. It runs the two passes of filter.cu on other inputs.
//
// The queries are scaled to one length, and a reference's negated error takes the place of its half
// norm. The first pass adds the magnitude of that, and so gives upper bounds of the scores. The
// second adds it as it is, and gives lower bounds. In the kernels here, a warp owns a query.
#include "knn/cuda/product_filter.cuh"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int warps = measuring_warps;

/// The chunk of queries that is being searched.
template <class T>
struct Chunk {
  int64_t first;
  int64_t count;
  const ProductBound<T>* bounds;
  Proposals proposals;
  Unresolved unresolved;
};

/// Returns a threshold that every true neighbour's lower bound is below, given the upper bounds of
/// `count` distinct references.
template <class T, class Value>
__device__ __forceinline__ float threshold_from(const SearchProblem& problem,
                                                const ProductBound<T>& bound, int count,
                                                const Value& value) {
  const float kth = bound_of_kth(count, bounding_scores(problem), value);
  return min(bound.threshold_for_score(kth), bound.threshold_for_distance(problem.limit<T>()));
}

/// Sets each query's threshold from the first pass. A warp owns a query, padding included.
template <class T>
__global__ void threshold_kernel(const __grid_constant__ SearchProblem problem, Chunk<T> chunk,
                                 const float* minima, int groups) {
  const int64_t local = int64_t{blockIdx.x} * warps + warp_id();
  float threshold = -infinity<float>;
  if (local < chunk.count && chunk.bounds[local].holds()) {
    threshold = threshold_from(problem, chunk.bounds[local], groups,
                               [&](int i) { return minima[local * groups + i]; });
  }
  if (lane_id() == 0) {
    chunk.proposals.thresholds[local] = threshold;
    chunk.proposals.counts[local] = 0;
    if (chunk.first + local == 0) *chunk.unresolved.count = 0;
  }
}

/// Moves the proposals that are below a threshold to the front, and returns their number.
__device__ __forceinline__ int keep_below(Proposal* entries, int count, float threshold) {
  int kept = 0;
  for (int first = 0; first < count; first += warp_size) {
    const Proposal proposal = entries[min(first + lane_id(), count - 1)];
    const bool keeps = first + lane_id() < count && proposal.accumulator < threshold;
    const unsigned keepers = __ballot_sync(all_lanes, keeps);
    __syncwarp();
    if (keeps) entries[kept + __popc(keepers & lanes_below())] = proposal;
    kept += __popc(keepers);
  }
  __syncwarp();
  return kept;
}

/// Ranks the proposals by exact product, and leaves keys in the result. A lane owns one proposal at
/// a time.
template <class T, bool Together, bool Buffered>
__global__ void rank_kernel(const __grid_constant__ SearchProblem problem, Chunk<T> chunk,
                            const float* __restrict__ negated_errors, StridedOrder order) {
  using Key = KeyOf<T>;
  const int64_t local = int64_t{blockIdx.x} * warps + warp_id();
  if (local >= chunk.count) return;
  const int64_t query = chunk.first + local;
  const ProductBound<T> bound = chunk.bounds[local];
  if (chunk.proposals.counts[local] > chunk.proposals.capacity || !bound.holds()) {
    if (lane_id() == 0) chunk.unresolved.rows[atomicAdd(chunk.unresolved.count, 1)] = query;
    return;
  }

  Proposal* const entries = chunk.proposals.entries + local * chunk.proposals.capacity;
  const int proposed = static_cast<int>(chunk.proposals.counts[local]);
  const auto upper_bound = [&](int i) {
    const Proposal proposal = entries[i];
    const bool is_wild = proposal.accumulator == -infinity<float>;
    return is_wild ? infinity<float> : proposal.accumulator - 2 * negated_errors[proposal.place];
  };
  const int count =
      keep_below(entries, proposed, threshold_from(problem, bound, proposed, upper_bound));

  __shared__ typename OfferedList<Key, Buffered>::Storage storages[warps];
  OfferedList<Key, Buffered> list(problem, query, storages[warp_id()], Candidate<Key>::none());
  for (int first = 0; first < count; first += warp_size) {
    auto candidate = Candidate<Key>::none();
    const int64_t row = order.row_at(entries[min(first + lane_id(), count - 1)].place);
    const T distance =
        measure_lanes<true, Together, T>(problem, query, row, min(count - first, +warp_size));
    if (distance <= problem.limit<T>() && !(problem.exclude_self && row == query)) {
      candidate = {static_cast<uint32_t>(row), key_of(distance)};
    }
    list.offer(candidate);
  }
  list.finish();
}

template <class T>
void rank_proposals(const Operation& op, const FilterIndex& index, const SearchProblem& problem,
                    const FilterPasses& passes) {
  const Rows<T> queries = problem.queries.rows<T>();
  const int64_t longest = min(passes.chunk(), queries.count);
  const ScaledQueries<T> scaled(op, longest, queries.dims);
  const auto rank = visit_ranking<T>(
      problem, [&]<bool Together, bool Buffered>() { return rank_kernel<T, Together, Buffered>; });
  constexpr int threads = warps * warp_size;

  for (int64_t first = 0; first < queries.count; first += longest) {
    const Chunk<T> chunk{first, min(longest, queries.count - first), scaled.bounds(),
                         passes.proposals(), passes.unresolved()};
    const Grid grid{ceil_div<int64_t>(chunk.count, warps), threads};
    scaled.round(op, one_cloud(queries[first], problem.queries.dtype, chunk.count, queries.dims),
                 index, passes);
    passes.sample(chunk.count);
    launch(op, threshold_kernel<T>, {FilterPasses::padded(chunk.count) / warps, threads}, problem,
           chunk, passes.minima(), passes.groups());
    passes.propose(chunk.count);
    launch(op, rank, grid, problem, chunk, index.norms.data<float>(),
           strided_order(problem.references.count()));
  }
}

/// Replaces each half norm by the reference's negated error. The infinite ones keep their meanings.
template <class T>
void replace_norms(const Operation& op, float* norms, int64_t count, int dims) {
  const Rounding rounding = half_rounding(dims, 0x1p-11F);
  for_each(op, count, [=] __device__(int64_t i) {
    if (!isfinite(norms[i])) return;
    const double length = square_root(2.0 * norms[i]);
    norms[i] = -static_cast<float>(reference_error<T>(rounding, dims, query_length, length));
  });
}

}  // namespace

FilterIndex build_product_index(const Operation& op, const Clouds& references, bool keep) {
  FilterIndex index = build_filter_index(op, {references}, keep);
  const auto replace =
      references.dtype == DType::float64 ? replace_norms<double> : replace_norms<float>;
  replace(op, index.norms.mutable_data<float>(), tiles_of(references.count()) * score_tile,
          references.dims);
  return index;
}

void filter_products(const Operation& op, const FilterIndex& index, const SearchProblem& problem) {
  const FilterPasses passes(op, index, problem);
  visit_points(problem.queries.dtype,
               [&]<class T>(T) { rank_proposals<T>(op, index, problem, passes); });
  scan_products(op, problem, {passes.unresolved().rows, passes.unresolved().count});
}

}  // namespace plait::detail::neighbors::cuda
