// The first kernel of the bitmask filter, and the search as a whole.
//
// A warp owns 32 queries, which it rounds into its registers, and reads all the references through
// L1. A first pass keeps the least accumulator at each of a tile's 64 places. The k-th of those
// gives the threshold, and a second pass marks every accumulator below it. For the nearest alone,
// the first pass also keeps each tile's least, and no second is needed.
//
// Four lanes share a row of accumulators, and a lane has four rows. It *owns* one of those.
#include "knn/cuda/bitmask.hpp"
#include "knn/cuda/filter.cuh"
#include "primitives/cuda/loops.cuh"
#include "primitives/cuda/ptx/mma.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int warps = 4;
constexpr int threads = warps * warp_size;
constexpr int rows = 4;
constexpr int places = score_tile / 4;

struct RoundedReferences {
  const float* frame;
  const uint4* operands;
  const float* half_norms;
  const float* largest_move;
};

/// Returns the value of the lane that owns one of this lane's rows.
template <class T>
__device__ __forceinline__ T of_row(T own, int row) {
  return __shfl_sync(all_lanes, own, row, rows);
}

/// Combines the four lanes' values of each row, and returns the result for the lane's own row.
template <class Value, class Combine>
__device__ __forceinline__ auto join_rows(const Value& value, const Combine& combine) {
  const auto trade = [&](auto first, auto second, int mask) {
    const bool upper = (lane_id() & mask) != 0;
    return combine(upper ? second : first,
                   __shfl_xor_sync(all_lanes, upper ? first : second, mask));
  };
  const auto low = trade(value(0), value(1), 1);
  return trade(low, trade(value(2), value(3), 1), 2);
}

__device__ __forceinline__ float least_of_rows(const float (&values)[rows]) {
  return join_rows([&](int row) { return values[row]; },
                   [](float a, float b) { return fminf(a, b); });
}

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

template <int Steps>
struct QueryFragments {
  uint32_t words[2][Steps][4];
  /// The measures of the lane's own query.
  RowRounder own;

  __device__ __forceinline__ QueryFragments(const Clouds& queries, int64_t first,
                                            const float* frame) {
    const int dims = queries.dims;
    const bool whole = has_whole_fours(queries);
    Pack<float, 4> values[rows][Steps];
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      const int64_t query = min(first + row * 8 + lane_id() / 4, queries.count() - 1);
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        values[row][step] = load_four(queries.rows<float>()[query], axis_at(step), dims, whole);
      }
    }
    RowRounder rounders[rows];
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      const auto centre = load_four(frame, axis_at(step), dims, dims % 4 == 0);
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        const uint2 pairs = rounders[row].round(values[row][step], centre, -frame[dims]);
        words[row / 2][step][row % 2] = pairs.x;
        words[row / 2][step][row % 2 + 2] = pairs.y;
      }
    }
    const auto add = [](auto a, auto b) { return a + b; };
    own.squares = join_rows([&](int row) { return rounders[row].squares; }, add);
    own.residues = join_rows([&](int row) { return rounders[row].residues; }, add);
    own.faults = join_rows([&](int row) { return rounders[row].faults; }, add);
    const unsigned fitting = __ballot_sync(all_lanes, own.fits()) >> lane_id() / rows * rows;
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if ((fitting >> row & 1) != 0) continue;
#pragma unroll
      for (auto& step : words[row / 2]) step[row % 2] = step[row % 2 + 2] = 0;
    }
  }

  static __device__ __forceinline__ int axis_at(int step) {
    return step * step_columns + lane_id() % 4 * 4;
  }

  /// Calls visit(row, place, product, half_norm) for the lane's part of a tile, in order of places.
  template <class Visit>
  __device__ __forceinline__ void multiply(const RoundedReferences& references, int tile,
                                           const Visit& visit) const {
    const uint4* const operands = references.operands + tile * Steps * 4 * warp_size + lane_id();
    const auto* const norms =
        reinterpret_cast<const float2*>(references.half_norms + tile * score_tile) + lane_id() % 4;
#pragma unroll
    for (int fragment = 0; fragment < 4; ++fragment) {
      float sums[2][2][4] = {};
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        const uint4 b = __ldg(operands + (step * 4 + fragment) * warp_size);
#pragma unroll
        for (int m = 0; m < 2; ++m) {
          mma<Float16>(sums[m][0], words[m][step], b.x, b.y);
          mma<Float16>(sums[m][1], words[m][step], b.z, b.w);
        }
      }
#pragma unroll
      for (int n = 0; n < 2; ++n) {
        const float2 pair = __ldg(norms + (2 * fragment + n) * 4);
#pragma unroll
        for (int row = 0; row < rows; ++row) {
          visit(row, 4 * fragment + 2 * n, sums[row / 2][n][row % 2 * 2], pair.x);
          visit(row, 4 * fragment + 2 * n + 1, sums[row / 2][n][row % 2 * 2 + 1], pair.y);
        }
      }
    }
  }
};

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

template <int Steps, bool Factored>
__global__ void __launch_bounds__(threads, Steps <= 2   ? 4
                                           : Steps <= 4 ? 3
                                                        : 2)
    mark_kernel(const __grid_constant__ SearchProblem problem,
                const __grid_constant__ RoundedReferences references,
                const __grid_constant__ Bitmasks masks) {
  extern __shared__ float tile_minima[][threads];
  const int64_t group = int64_t{blockIdx.x} * warps + warp_id();
  if (group * warp_size >= masks.count) return;
  const QueryFragments<Steps> queries(problem.queries, masks.first + group * warp_size,
                                      references.frame);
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
    queries.multiply(references, tile, [&](int row, int place, float product, float norm) {
      const float sum = product + fabsf(norm);
      minima[row][place] = fminf(minima[row][place], sum);
      least[row] = place == 0 ? sum : fminf(least[row], sum);
    });
    if constexpr (Factored) {
      const float own = least_of_rows(least);
      tile_minima[tile][thread_id()] = own;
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
      tiles = 2 * tiles + (tile_minima[tile][thread_id()] < threshold ? 1 : 0);
    }
    words[warp_size + lane_id() % rows * 8 + lane_id() / rows] = tiles;
  } else {
#pragma unroll 1
    for (int tile = 0; tile < masks.tiles; ++tile) {
      uint32_t marks[rows] = {};
      queries.multiply(references, tile, [&](int row, int, float product, float norm) {
        marks[row] = shift_in(marks[row], product + norm, thresholds[row]);
      });
#pragma unroll
      for (int row = 0; row < rows; ++row) store(tile, row, marks[row]);
    }
  }
}

template <int Steps = 1>
auto mark_kernel_for(int steps, bool factored) {
  if constexpr (Steps * step_columns < max_bitmask_dims) {
    if (steps > Steps) return mark_kernel_for<Steps / 2 * 2 + 2>(steps, factored);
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
  const FilterIndex index = round_references(op, stored, FragmentLayout::columns, false);
  Array masked_norms;
  const float* const norms =
      allowed_norms(op, index, FragmentLayout::columns, problem, masked_norms);
  const RoundedReferences references{index.frame.data<float>(),
                                     static_cast<const uint4*>(index.operands.data()), norms,
                                     index.norms.data<float>() + index.norms.size() - 1};

  const int64_t queries = problem.queries.count();
  const int packs = ceil_div(stored.rows.dims, 4) | 1;
  Bitmasks masks{.tiles = static_cast<int>(tiles_of(stored.rows.count())),
                 .factored = bounding_scores(problem) == 1};
  const int64_t group_words = int64_t{masks.words_each()} * warp_size;
  const int64_t groups =
      min(ceil_div<int64_t>(queries, warp_size), filter_scratch_bytes / 8 / group_words);
  float* padded = nullptr;
  const Array memory = cut_scratch(op, [&](const auto& take) {
    take(masks.words, groups * group_words);
    take(padded, stored.rows.count() * packs * 4);
  });

  const auto kernel = mark_kernel_for(steps_of(stored.rows.dims), masks.factored);
  const size_t shared_bytes = masks.factored ? sizeof(float) * threads * masks.tiles : 0;
  for (; masks.first < queries; masks.first += masks.count) {
    masks.count = min(groups * warp_size, queries - masks.first);
    launch(op, kernel, {ceil_div<int64_t>(masks.count, threads), threads, shared_bytes}, problem,
           references, masks);
    if (masks.first == 0) pad_rows(op, stored, 4 * packs, padded);
    rank_bitmasks(op, problem, {padded, packs, norms}, masks);
  }
}

}  // namespace plait::detail::neighbors::cuda
