// The first kernel of the bitmask filter, and the search as a whole.
//
// A warp owns 32 queries, which it rounds into its registers, and reads all the references through
// L1. A first pass keeps the least accumulator at each of a tile's 64 places. The k-th of those
// gives the threshold, and a second pass marks every accumulator below it. For the nearest alone,
// the first pass also keeps each tile's least, and no second is needed.
//
// On sm_90a, references that fit are *resident* in shared memory instead. A block then takes many
// queries in turn, and its warpgroups multiply with wgmma.
#include "core/cuda/target.hpp"
#include "knn/cuda/bitmask.hpp"
#include "knn/cuda/bitmask_scores.cuh"
#include "knn/cuda/filter.cuh"
#include "primitives/cuda/loops.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

using namespace bitmask;

/// The queries, and the threads, of a warpgroup.
constexpr int batch_queries = 4 * warp_size;

/// With fewer steps the epilogue is the limit, and wgmma gains nothing.
constexpr int min_wgmma_steps = 4;

/// Returns how many warpgroups a multiprocessor has registers for.
constexpr int warpgroups_of(int steps) { return steps <= 2 ? 4 : steps <= 4 ? 3 : 2; }

/// Shifts a bit into a mask: whether `value` is below `threshold`. Two equal infinities give a NaN,
/// whose sign is clear.
__device__ __forceinline__ uint32_t shift_in(uint32_t mask, float value, float threshold) {
  return __funnelshift_l(__float_as_uint(value - threshold), mask, 1);
}

__device__ __forceinline__ uint32_t mask_below(const float (&values)[places], float threshold) {
  uint32_t mask = 0;
#pragma unroll
  for (const float value : values) mask = shift_in(mask, value, threshold);
  return mask;
}

/// Returns a value that k, or a few more, of the own row's minima are below, or else infinity.
__device__ __forceinline__ float bisect_minima(const float (&minima)[rows][places], int k) {
  constexpr int max_rounds = 14;
  float least[rows];
  float negated_largest[rows];
#pragma unroll
  for (int row = 0; row < rows; ++row) {
    least[row] = negated_largest[row] = infinity<float>;
#pragma unroll
    for (const float value : minima[row]) {
      least[row] = fminf(least[row], value);
      // Adding the product turns infinity into a NaN, which fminf passes over.
      negated_largest[row] = fminf(negated_largest[row], fused(value, 0.0F, -value));
    }
  }
  float low = least_of_rows(least);
  float high = -least_of_rows(negated_largest);
  float bound = infinity<float>;
  bool done = false;
#pragma unroll 1
  for (int round = 0; round < max_rounds && !__all_sync(all_lanes, done); ++round) {
    const float middle = (low + high) / 2;
    uint32_t counts = 0;  // a byte for each row
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      counts += __popc(mask_below(minima[row], of_row(middle, row))) << 8 * row;
    }
    counts += __shfl_xor_sync(all_lanes, counts, 1);
    counts += __shfl_xor_sync(all_lanes, counts, 2);
    const int count = static_cast<int>(counts >> 8 * (lane_id() % rows) & 255);
    if (count < k) {
      low = middle;
    } else {
      bound = high = middle;
      done |= count <= k + 1;
    }
  }
  return bound;
}

/// Marks the candidates of a group of 32 queries. `tile_minima` is the thread's, [tiles, threads].
template <int Steps, bool Factored, bool Resident>
__device__ __forceinline__ void mark_group(const SearchProblem& problem,
                                           const RoundedReferences& references,
                                           const Bitmasks& masks, int64_t group,
                                           float* tile_minima) {
  const QueryFragments<Steps> queries(problem.queries, masks.first + group * warp_size,
                                      references.frame);
  const auto multiply = [&](int tile, const auto& visit) {
    if constexpr (Resident) {
      queries.multiply_resident(references, tile, visit);
    } else {
      queries.multiply(references, tile, visit);
    }
  };
  const float half_norm = queries.own.half_norm();
  const float move = fmaxf(queries.own.move(), *references.largest_move);

  // A wild reference's -infinity becomes infinity, since its score says nothing about the k-th.
  float minima[rows][places];
#pragma unroll
  for (int i = 0; i < rows * places; ++i) minima[i / places][i % places] = infinity<float>;
  float kth = infinity<float>;
#pragma unroll 1
  for (int tile = 0; tile < masks.tiles; ++tile) {
    float least[rows] = {};
    multiply(tile, [&](int row, int place, float product, float norm) {
      const float sum = product + fabsf(norm);
      minima[row][place] = fminf(minima[row][place], sum);
      least[row] = place == 0 ? sum : fminf(least[row], sum);
    });
    if constexpr (Factored) {
      const float own = least_of_rows(least);
      tile_minima[tile * blockDim.x] = own;
      kth = fminf(kth, own);
    }
  }
  if constexpr (!Factored) kth = bisect_minima(minima, static_cast<int>(bounding_scores(problem)));

  // A wild query gets every reference, and one that is not finite none.
  const float threshold =
      isfinite(half_norm)
          ? distance_threshold(problem.queries.dims, problem.limit<float>(), kth, half_norm, move,
                               references.frame[problem.queries.dims])
          : -half_norm;
  float thresholds[rows];
#pragma unroll
  for (int row = 0; row < rows; ++row) thresholds[row] = of_row(threshold, row);
  uint64_t* const words = masks.of_group(group);
  const auto store = [&](int word, int row, uint32_t mask) {
    reinterpret_cast<uint16_t*>(words + word * warp_size + row * 8)[lane_id()] =
        static_cast<uint16_t>(mask);
  };
  if constexpr (Factored) {
#pragma unroll
    for (int row = 0; row < rows; ++row) store(0, row, mask_below(minima[row], thresholds[row]));
    uint64_t tiles = 0;
    for (int tile = masks.tiles - 1; tile >= 0; --tile) {
      tiles = 2 * tiles + (tile_minima[tile * blockDim.x] < threshold ? 1 : 0);
    }
    if (half_norm == -infinity<float>) tiles = ~uint64_t{0} >> (64 - masks.tiles);
    words[warp_size + lane_id() % rows * 8 + lane_id() / rows] = tiles;
  } else {
#pragma unroll 1
    for (int tile = 0; tile < masks.tiles; ++tile) {
      uint32_t marks[rows] = {};
      multiply(tile, [&](int row, int, float product, float norm) {
        marks[row] = shift_in(marks[row], product + norm, thresholds[row]);
      });
#pragma unroll
      for (int row = 0; row < rows; ++row) store(tile, row, marks[row]);
    }
  }
}

template <int Steps, bool Factored>
__global__ void __launch_bounds__(batch_queries, warpgroups_of(Steps))
    mark_kernel(const __grid_constant__ SearchProblem problem,
                const __grid_constant__ RoundedReferences references,
                const __grid_constant__ Bitmasks masks) {
  extern __shared__ float tile_minima[];
  const int64_t group = (int64_t{blockIdx.x} * batch_queries + thread_id()) / warp_size;
  mark_group<Steps, Factored, false>(problem, references, masks, group, tile_minima + thread_id());
}

/// Its shared memory holds the operands, the norms and the tiles' minima.
template <int Steps, bool Factored>
__global__ void __launch_bounds__(warpgroups_of(Steps) * batch_queries, 1)
    mark_resident_kernel(const __grid_constant__ SearchProblem problem,
                         RoundedReferences references, const __grid_constant__ Bitmasks masks) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(128) uint4 resident[];
  const int threads = static_cast<int>(blockDim.x);
  const int pieces = masks.tiles * Steps * 4 * warp_size;
  auto* const norms = reinterpret_cast<float*>(resident + pieces);
  for (int i = thread_id(); i < pieces; i += threads) {
    cp_async(shared_address(resident + i), references.operands + i);
  }
  for (int i = thread_id(); i < masks.tiles * score_tile; i += threads)
    norms[i] = references.half_norms[i];
  cp_async_wait_all();
  fence_proxy_async();
  __syncthreads();
  references.operands = resident;
  references.half_norms = norms;

  const int64_t stride = int64_t{gridDim.x} * threads;
  const int warp = __shfl_sync(all_lanes, warp_id(), 0);
  for (int64_t first = int64_t{blockIdx.x} * threads + warp / 4 * batch_queries;
       first < masks.count; first += stride) {
    const int64_t next =
        masks.first + min(first + stride + thread_id() % batch_queries, masks.count - 1);
    for (int axis = 0; axis < problem.queries.dims; axis += 32) {
      prefetch_line(problem.queries.rows<float>()[next] + axis);
    }
    mark_group<Steps, Factored, true>(problem, references, masks, first / warp_size + warp % 4,
                                      norms + masks.tiles * score_tile + thread_id());
  }
#endif
}

template <int Steps = 1>
auto mark_kernel_for(int steps, bool factored, bool resident) {
  if constexpr (Steps * step_columns < max_bitmask_dims) {
    if (steps > Steps) return mark_kernel_for<Steps / 2 * 2 + 2>(steps, factored, resident);
  }
  if constexpr (Steps >= min_wgmma_steps) {
    if (resident)
      return factored ? mark_resident_kernel<Steps, true> : mark_resident_kernel<Steps, false>;
  }
  return factored ? mark_kernel<Steps, true> : mark_kernel<Steps, false>;
}

void pad_rows(const Operation& op, const StoredRows& stored, int width, float* to) {
  for_each(op, stored.rows.count() * width, [=] __device__(int64_t i) {
    const int axis = static_cast<int>(i) % width;
    to[i] = visit_words<float>(stored.rows.dtype, [&]<class Word>(Word) {
      const StoredRow<float, Word> row(stored, static_cast<int>(i) / width);
      return axis < stored.rows.dims ? row.widen(row.words[axis]) : 0;
    });
  });
}

}  // namespace

void search_bitmask_filter(const Operation& op, const SearchProblem& problem) {
  const StoredRows stored = stored_references(problem);
  const int steps = steps_of(stored.rows.dims);
  Bitmasks masks{.tiles = static_cast<int>(tiles_of(stored.rows.count())),
                 .factored = bounding_scores(problem) == 1};
  const size_t thread_bytes = masks.factored ? sizeof(float) * masks.tiles : 0;
  const int block_threads = warpgroups_of(steps) * batch_queries;
  const size_t resident_bytes =
      block_threads * thread_bytes +
      masks.tiles * score_tile * (sizeof(Float16) * steps * step_columns + sizeof(float));
  const bool resident =
      steps >= min_wgmma_steps && has_wgmma(op) && resident_bytes <= hopper_shared_bytes;

  const FilterIndex index = round_references(
      op, stored,
      {RowOrder::bitmask, resident ? FragmentLayout::matrices : FragmentLayout::columns}, false);
  Array masked_norms;
  const float* const norms = allowed_norms(op, index, RowOrder::bitmask, problem, masked_norms);
  const RoundedReferences references{index.frame.data<float>(),
                                     static_cast<const uint4*>(index.operands.data()), norms,
                                     index.norms.data<float>() + index.norms.size() - 1};

  const int64_t queries = problem.queries.count();
  const int packs = ceil_div(stored.rows.dims, 4) | 1;
  const int64_t batch_words = int64_t{masks.words_each()} * batch_queries;
  const int64_t batches =
      min(ceil_div<int64_t>(queries, batch_queries), filter_scratch_bytes / 8 / batch_words);
  float* padded = nullptr;
  const Array memory = cut_scratch(op, [&](const auto& take) {
    take(masks.words, batches * batch_words);
    take(padded, stored.rows.count() * packs * 4);
  });

  const auto kernel = mark_kernel_for(steps, masks.factored, resident);
  for (; masks.first < queries; masks.first += masks.count) {
    masks.count = min(batches * batch_queries, queries - masks.first);
    const int64_t blocks = ceil_div<int64_t>(masks.count, resident ? block_threads : batch_queries);
    const Grid grid = resident ? Grid{min<int64_t>(blocks, limits_of(op.device()).multiprocessors),
                                      block_threads, resident_bytes}
                               : Grid{blocks, batch_queries, batch_queries * thread_bytes};
    launch(op, kernel, grid, problem, references, masks);
    if (masks.first == 0) pad_rows(op, stored, 4 * packs, padded);
    rank_bitmasks(op, problem, {padded, packs, norms, references.frame + stored.rows.dims}, masks);
  }
}

}  // namespace plait::detail::neighbors::cuda
