// The filter on the GPU: a float16 GEMM proposes candidates, and exact distances re-rank them.
//
// A first pass over a sample bounds each query's k-th score. A second proposes every reference that
// the error bound cannot reject. The proposals' own scores then tighten the bound, and the exact
// distance ranks those that are still in question. scores.cu has the two passes. In the kernels
// here, a warp owns a query.
#include "knn/cuda/filter.cuh"
#include "knn/cuda/rounding.cuh"
#include "primitives/cuda/ptx/async_copy.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int warps = 4;

/// The chunk of queries that is being searched.
struct Chunk {
  int64_t first;
  int64_t count;
  const void* scale;
  const float* reference_move;
  const float* half_norms;
  const float* moves;
  Proposals proposals;
};

/// Returns a threshold that every true neighbour's accumulator is below, given the accumulators of
/// `count` distinct references.
template <class T, class Value>
__device__ __forceinline__ float threshold_from(const SearchProblem& problem, const Chunk& chunk,
                                                int64_t query, int count, const Value& value) {
  const float half_norm = chunk.half_norms[query];
  const float move = fmaxf(chunk.moves[query], *chunk.reference_move);
  const int dims = problem.queries.dims;
  const FilterBound<T> bound(half_rounding(dims, move), dims, *static_cast<const T*>(chunk.scale),
                             2.0 * half_norm);
  // One of the k best may be the query itself.
  const double kth = bound_of_kth(count, problem.k + (problem.exclude_self ? 1 : 0), value);
  const double reach = min<double>(bound.distance_for(2 * (kth + half_norm)), problem.limit<T>());
  return nextafterf(__double2float_ru(bound.score_for(reach) / 2 - half_norm), infinity<float>);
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
  }
}

template <class T>
__device__ __forceinline__ T distance_between(const T* __restrict__ a, const T* __restrict__ b,
                                              int dims, bool aligned) {
  for (int i = 0; i < min(dims, 256); i += 128 / sizeof(T)) {
    prefetch_line(b + i);
  }
  if (!aligned) return squared_distance(a, b, dims);
  T sum = 0;
#pragma unroll 8
  for (int i = 0; i < dims / Pack<T>::size; ++i) {
    const Pack<T> x = reinterpret_cast<const Pack<T>*>(a)[i];
    const Pack<T> y = reinterpret_cast<const Pack<T>*>(b)[i];
#pragma unroll
    for (int j = 0; j < Pack<T>::size; ++j) sum = add_column(sum, x.values[j], y.values[j]);
  }
  return sum;
}

/// Ranks the proposals by exact distance. A warp owns a query, and a lane one proposal at a time.
template <class T>
__global__ void rank_kernel(const __grid_constant__ SearchProblem problem, Chunk chunk,
                            StridedOrder order, Unresolved unresolved) {
  const int64_t local = int64_t{blockIdx.x} * warps + warp_id();
  if (local >= chunk.count) return;
  const int64_t query = chunk.first + local;
  const Proposal* entries = chunk.proposals.entries + local * chunk.proposals.capacity;
  const float half_norm = chunk.half_norms[local];
  if (chunk.proposals.counts[local] > chunk.proposals.capacity || half_norm == -infinity<float>) {
    if (lane_id() == 0) unresolved.rows[atomicAdd(unresolved.count, 1)] = query;
    return;
  }

  const int count = static_cast<int>(chunk.proposals.counts[local]);
  const auto usable_score = [&](int i) {
    return entries[i].accumulator == -infinity<float> ? infinity<float> : entries[i].accumulator;
  };
  const float threshold =
      count > 0 ? threshold_from<T>(problem, chunk, local, count, usable_score) : 0;

  const T* own = problem.queries.rows<T>()[query];
  const Rows<T> references = problem.references.rows<T>();
  const bool aligned = (reinterpret_cast<uintptr_t>(own) | references.dims * sizeof(T) |
                        reinterpret_cast<uintptr_t>(references.data)) %
                           16 ==
                       0;
  typename RowList<T>::Storage none;
  const RowList<T> list(problem, query, none);
  list.clear();
  Candidate<T> last = Candidate<T>::none();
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
    __syncwarp();
    Candidate<T> candidate = Candidate<T>::none();
    if (lane_id() < waiting) {
      const int64_t row = order.row_at(queue[waiting - 1 - lane_id()]);
      const T distance = distance_between(own, references[row], references.dims, aligned);
      if (distance <= problem.limit<T>() && !(problem.exclude_self && row == query)) {
        candidate = {static_cast<uint32_t>(row), bits_of(distance)};
      }
    }
    waiting = max(0, waiting - warp_size);
    __syncwarp();
    if (__any_sync(all_lanes, candidate < last)) {
      list.insert(candidate);
      last = list.last();
    }
  }
  list.finish();
}

Dims operand_shape(int64_t rows, int dims) {
  return {rows, int64_t{steps_of(dims)} * step_columns};
}

template <class T>
void rank_proposals(const Operation& op, const FilterIndex& index, const SearchProblem& problem,
                    Unresolved unresolved) {
  const Rows<T> queries = problem.queries.rows<T>();
  const int64_t references = problem.references.count();
  const FilterPasses passes(op, index, problem);
  const T* frame = index.frame.data<T>();
  constexpr int threads = warps * warp_size;

  for (int64_t first = 0; first < queries.count; first += passes.chunk()) {
    const int64_t count = min(passes.chunk(), queries.count - first);
    const Chunk chunk{first,
                      count,
                      frame + queries.dims,
                      index.norms.data<float>() + index.norms.size() - 1,
                      passes.half_norms(),
                      passes.moves(),
                      passes.proposals()};
    passes.sample(one_cloud(queries[first], problem.queries.dtype, count, queries.dims), frame);
    launch(op, threshold_kernel<T>, {FilterPasses::padded(count) / warps, threads}, problem, chunk,
           passes.minima(), passes.groups());
    passes.propose(count);
    launch(op, rank_kernel<T>, {ceil_div<int64_t>(count, warps), threads}, problem, chunk,
           strided_order(references), unresolved);
  }
}

}  // namespace

FilterPasses::FilterPasses(const Operation& op, const FilterIndex& index,
                           const SearchProblem& problem)
    : op_(op),
      index_(index),
      references_(problem.references),
      plan_(plan_filter(problem.queries.count(), references_.count(), references_.dims, problem.k,
                        limits_of(op.device()).multiprocessors)),
      rounded_(op.scratch(DType::float16, operand_shape(plan_.chunk, references_.dims))),
      half_norms_(op.scratch<float>(plan_.chunk)),
      moves_(op.scratch<float>(plan_.chunk)),
      minima_(op.scratch<float>(plan_.chunk * groups())),
      thresholds_(op.scratch<float>(plan_.chunk)),
      counts_(op.scratch<uint32_t>(plan_.chunk)),
      entries_(op.scratch<Proposal>(min(plan_.chunk, problem.queries.count()) * plan_.capacity)) {}

ScoreOperands FilterPasses::operands(int64_t count) const {
  return {rounded_.data(), index_.operands.data(),        index_.norms.data<float>(),
          padded(count),   tiles_of(references_.count()), steps_of(references_.dims)};
}

void FilterPasses::sample(const Clouds& queries, const void* frame) const {
  const int64_t count = queries.count();
  const Grid grid{padded(count) / score_tile, rounding_warps * warp_size};
  visit_points(queries.dtype, [&]<class T>(T) {
    launch(op_, rounding_kernel<T, true>, grid, queries.rows<T>(), StridedOrder{count, 1},
           static_cast<const T*>(frame), static_cast<uint4*>(rounded_.mutable_data()),
           half_norms_.data(), moves_.data());
  });
  find_minima(op_, operands(count), {minima_.data(), plan_.runs, plan_.run_shift});
}

FilterIndex build_filter_index(const Operation& op, const Clouds& references, bool keep) {
  const auto make = [&](DType dtype, const Dims& shape) {
    return keep ? op.result(dtype, shape) : op.scratch(dtype, shape);
  };
  const int64_t tiles = tiles_of(references.count());
  FilterIndex index{make(references.dtype, {references.dims + 1}),
                    make(DType::float16, operand_shape(tiles * score_tile, references.dims)),
                    make(DType::float32, {tiles * score_tile + 1})};
  float* largest_move = index.norms.mutable_data<float>() + tiles * score_tile;
  visit_points(references.dtype, [&]<class T>(T) {
    T* frame = index.frame.mutable_data<T>();
    launch(op, frame_kernel<T>, {1, frame_threads}, references.rows<T>(), frame, largest_move);
    launch(op, rounding_kernel<T, false>, {tiles, rounding_warps * warp_size}, references.rows<T>(),
           strided_order(references.count()), frame,
           static_cast<uint4*>(index.operands.mutable_data()), index.norms.mutable_data<float>(),
           largest_move);
  });
  return index;
}

void search_filter(const Operation& op, const FilterIndex& index, const SearchProblem& problem) {
  const auto rows = op.scratch<int64_t>(problem.queries.count());
  const auto count = op.scratch<unsigned long long>(1);
  check(op.name(), cudaMemsetAsync(count.data(), 0, sizeof(unsigned long long), op.stream()));
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    rank_proposals<T>(op, index, problem, {rows.data(), count.data()});
  });
  const QuerySubset unresolved{rows.data(), count.data()};
  (problem.k > max_bitonic_neighbors ? search_long_lists : search_bitonic)(op, problem, unresolved);
}

}  // namespace plait::detail::neighbors::cuda
