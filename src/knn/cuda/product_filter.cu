// The filter for inner products on the GPU. It runs the two passes of filter.cu on other inputs.
//
// The queries are scaled to one length, and a reference's negated error takes the place of its half
// norm. The first pass adds the magnitude of that, and so gives upper bounds of the scores. The
// second adds it as it is, and gives lower bounds. In the kernels here, a warp owns a query.
#include "knn/cuda/filter.cuh"
#include "knn/cuda/rounding.cuh"
#include "knn/product_bound.hpp"
#include "knn/search.hpp"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int warps = 4;
/// The length of a scaled query, which keeps float16 far from overflow and underflow.
constexpr double query_length = 1024;
static_assert(0x1p16 * max_filter_dims <= max_scaled_length,
              "what float16 holds is never too long");

/// The chunk of queries that is being searched.
template <class T>
struct Chunk {
  int64_t first;
  int64_t count;
  ProductBound<T>* bounds;
  Proposals proposals;
};

__device__ __forceinline__ double sum_of_lanes(double value) {
#pragma unroll
  for (int mask = 1; mask < warp_size; mask *= 2) value += __shfl_xor_sync(all_lanes, value, mask);
  return value;
}

/// Finds each query's bound, and scales the query. Where the bound does not hold, it writes zeros.
/// The first warp also writes a frame that leaves the scaled queries as they are.
template <class T>
__global__ void scale_kernel(Rows<T> queries, Chunk<T> chunk, const T* frame, T* scaled,
                             T* plain_frame) {
  const int64_t local = int64_t{blockIdx.x} * warps + warp_id();
  if (local >= chunk.count) return;
  const int dims = queries.dims;
  const T* const row = queries[chunk.first + local];
  QuerySums own;
  for (int axis = lane_id(); axis < dims; axis += warp_size) own.add(row[axis], frame[axis]);
  const QuerySums sums{sum_of_lanes(own.squares), sum_of_lanes(own.centre_squares),
                       sum_of_lanes(own.centre_product)};
  const ProductBound<T> bound(sums, dims, frame[dims], query_length);
  if (lane_id() == 0) chunk.bounds[local] = bound;
  for (int axis = lane_id(); axis < dims; axis += warp_size) {
    scaled[local * dims + axis] =
        bound.holds() ? static_cast<T>(row[axis] * bound.query_scale()) : 0;
  }
  for (int axis = lane_id(); axis <= dims && local == 0; axis += warp_size) {
    plain_frame[axis] = axis < dims ? 0 : 1;
  }
}

/// Returns a threshold that every true neighbour's lower bound is below, given the upper bounds of
/// `count` distinct references.
template <class T, class Value>
__device__ __forceinline__ float threshold_from(const SearchProblem& problem,
                                                const ProductBound<T>& bound, int count,
                                                const Value& value) {
  // One of the k best may be the query itself.
  const float kth = bound_of_kth(count, problem.k + (problem.exclude_self ? 1 : 0), value);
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
  }
}

template <class T, class Stored>
__device__ __forceinline__ T product_of(const T* __restrict__ query, const Stored* __restrict__ row,
                                        int dims) {
  constexpr int run = full_pack<Stored>;
  T sum = 0;
  int axis = 0;
  if (is_pack_aligned(query) && is_pack_aligned(row)) {
#pragma unroll 4
    for (; axis + run <= dims; axis += run) {
      const auto x = load_pack<run>(query + axis);
      const auto y = load_pack<run>(row + axis);
#pragma unroll
      for (int i = 0; i < run; ++i) sum = fused(x.values[i], upcast(y.values[i]), sum);
    }
  }
  for (; axis < dims; ++axis) sum = fused(query[axis], upcast(row[axis]), sum);
  return sum;
}

template <class T>
__device__ __forceinline__ T product_with(const T* query, const Clouds& references, int64_t row) {
  if constexpr (sizeof(T) == 4) {
    if (references.dtype == DType::float16) {
      return product_of(query, references.rows<Float16>()[row], references.dims);
    }
    if (references.dtype == DType::bfloat16) {
      return product_of(query, references.rows<BFloat16>()[row], references.dims);
    }
  }
  return product_of(query, references.rows<T>()[row], references.dims);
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
template <class T>
__global__ void rank_kernel(const __grid_constant__ SearchProblem problem, Chunk<T> chunk,
                            const float* __restrict__ negated_errors, StridedOrder order,
                            Unresolved unresolved) {
  using Key = KeyOf<T>;
  const int64_t local = int64_t{blockIdx.x} * warps + warp_id();
  if (local >= chunk.count) return;
  const int64_t query = chunk.first + local;
  const ProductBound<T> bound = chunk.bounds[local];
  if (chunk.proposals.counts[local] > chunk.proposals.capacity || !bound.holds()) {
    if (lane_id() == 0) unresolved.rows[atomicAdd(unresolved.count, 1)] = query;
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

  typename RowList<Key>::Storage none;
  const RowList<Key> list(problem, query, none);
  list.clear();
  auto last = Candidate<Key>::none();
  for (int first = 0; first < count; first += warp_size) {
    auto candidate = Candidate<Key>::none();
    if (first + lane_id() < count) {
      const int64_t row = order.row_at(entries[first + lane_id()].place);
      const T distance = distance_of_product(
          product_with(problem.queries.rows<T>()[query], problem.references, row));
      if (distance <= problem.limit<T>() && !(problem.exclude_self && row == query)) {
        candidate = {static_cast<uint32_t>(row), key_of(distance)};
      }
    }
    if (__any_sync(all_lanes, candidate < last)) {
      list.insert(candidate);
      last = list.last();
    }
  }
}

template <class T>
void rank_proposals(const Operation& op, const FilterIndex& index, const SearchProblem& problem,
                    Unresolved unresolved) {
  const Rows<T> queries = problem.queries.rows<T>();
  const FilterPasses passes(op, index, problem);
  const int64_t longest = min(passes.chunk(), queries.count);
  const auto bounds = op.scratch<ProductBound<T>>(longest);
  const auto scaled = op.scratch<T>(longest * queries.dims);
  const auto plain_frame = op.scratch<T>(queries.dims + 1);
  constexpr int threads = warps * warp_size;

  for (int64_t first = 0; first < queries.count; first += longest) {
    const Chunk<T> chunk{first, min(longest, queries.count - first), bounds.data(),
                         passes.proposals()};
    const Grid grid{ceil_div<int64_t>(chunk.count, warps), threads};
    launch(op, scale_kernel<T>, grid, queries, chunk, index.frame.data<T>(), scaled.data(),
           plain_frame.data());
    passes.sample(one_cloud(scaled.data(), problem.queries.dtype, chunk.count, queries.dims),
                  plain_frame.data());
    launch(op, threshold_kernel<T>, {FilterPasses::padded(chunk.count) / warps, threads}, problem,
           chunk, passes.minima(), passes.groups());
    passes.propose(chunk.count);
    launch(op, rank_kernel<T>, grid, problem, chunk, index.norms.data<float>(),
           strided_order(problem.references.count()), unresolved);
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
  Array memory;
  const Clouds rows = is_narrow(references.dtype) ? widened(op, {references}, memory) : references;
  FilterIndex index = build_filter_index(op, rows, keep);
  const auto replace = rows.dtype == DType::float32 ? replace_norms<float> : replace_norms<double>;
  replace(op, index.norms.mutable_data<float>(), tiles_of(rows.count()) * score_tile, rows.dims);
  return index;
}

void filter_products(const Operation& op, const FilterIndex& index, const SearchProblem& problem) {
  const auto rows = op.scratch<int64_t>(problem.queries.count());
  const auto count = op.scratch<unsigned long long>(1);
  check(op.name(), cudaMemsetAsync(count.data(), 0, sizeof(unsigned long long), op.stream()));
  visit_points(problem.queries.dtype, [&]<class T>(T) {
    rank_proposals<T>(op, index, problem, {rows.data(), count.data()});
  });
  scan_products(op, problem, {rows.data(), count.data()});
}

}  // namespace plait::detail::neighbors::cuda
