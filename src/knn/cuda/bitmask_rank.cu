// The second kernel of the bitmask filter. A thread owns a query, and inserts its candidates, in
// row order, into a list in its registers.
//
// A warp copies 32 queries at a time into shared memory. Every lane reads other references, so a
// block keeps those there too, if they fit.
#include "knn/cuda/bitmask.hpp"
#include "knn/cuda/measure.cuh"
#include "knn/cuda/register_list.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int max_warps = 16;
/// A block has this many warps unless its references leave no room for a second block.
constexpr int usual_warps = 8;

/// Returns the packs of shared memory that a warp needs for each query.
PLAIT_INLINE int packs_per_query(const PaddedRows& references) {
  return max<int>(references.packs, sizeof(Spill<float>) / pack_bytes);
}

/// The places and the tiles at which there are wild references.
struct WildMask {
  uint64_t places = 0;
  uint64_t tiles = 0;
};

__device__ __forceinline__ WildMask find_wild(const float* half_norms, int tiles) {
  const auto across_warp = [](uint64_t own) {
    return uint64_t{__reduce_or_sync(all_lanes, static_cast<uint32_t>(own >> 32))} << 32 |
           __reduce_or_sync(all_lanes, static_cast<uint32_t>(own));
  };
  WildMask own;
#pragma unroll 8
  for (int place = lane_id(); place < tiles * score_tile; place += warp_size) {
    const uint64_t is_wild = half_norms[place] == -infinity<float> ? 1 : 0;
    own.places |= is_wild << bitmask_row(place % score_tile);  // the first tile is not turned
    own.tiles |= is_wild << place / score_tile;
  }
  return {across_warp(own.places), across_warp(own.tiles)};
}

/// Lists a query's candidates. It reads one tile's word ahead.
class Candidates {
 public:
  __device__ __forceinline__ Candidates(const Bitmasks& masks, int64_t group, const WildMask& wild)
      : words_(masks.of_group(group) + lane_id()), factored_(masks.factored) {
    if (factored_) {
      ahead_ = words_[0] | wild.places;
      tiles_ = words_[warp_size] | wild.tiles;
      return;
    }
#pragma unroll 8
    for (int tile = masks.tiles - 1; tile >= 0; --tile) {
      tiles_ = 2 * tiles_ + (words_[tile * warp_size] != 0 ? 1 : 0);
    }
    read_ahead();
  }

  /// Whether a factored mask has exactly one. It holds until the first call of `next`.
  __device__ __forceinline__ bool is_single() const {
    return __popcll(tiles_) == 1 && __popcll(ahead_) == 1;
  }

  /// Returns the next candidate's row, or -1.
  __device__ __forceinline__ int next() {
    if (word_ == 0 && tiles_ != 0) {
      const int tile = lowest(tiles_);
      const int turn = bitmask_turn(tile);
      word_ = ahead_ << turn | ahead_ >> (-turn & (score_tile - 1));
      first_row_ = tile * score_tile;
      tiles_ &= tiles_ - 1;
      read_ahead();
    }
    const int row = word_ != 0 ? first_row_ + lowest(word_) : -1;
    word_ &= word_ - 1;
    return row;
  }

 private:
  static __device__ __forceinline__ int lowest(uint64_t word) {
    return __ffsll(static_cast<long long>(word)) - 1;
  }
  __device__ __forceinline__ void read_ahead() {
    if (!factored_ && tiles_ != 0) ahead_ = words_[lowest(tiles_) * warp_size];
  }

  const uint64_t* words_;
  bool factored_;
  uint64_t tiles_ = 0;
  uint64_t ahead_ = 0;
  uint64_t word_ = 0;
  int first_row_ = 0;
};

/// Starts copying the queries from `first` on into rows of `stride` packs, padded with zeros.
__device__ __forceinline__ void stage_queries(const Clouds& queries, int64_t first, int stride,
                                              Pack<float>* to) {
  const int packs = ceil_div(queries.dims, 4);
  const int rows = static_cast<int>(min<int64_t>(warp_size, queries.count() - first));
  const bool whole = has_whole_fours(queries);
  const float* const from = queries.rows<float>()[first];
  int row = lane_id() / packs;
  int pack = lane_id() % packs;
  while (row < rows) {
    if (whole) {
      cp_async(shared_address(to + row * stride + pack), from + row * queries.dims + 4 * pack);
    } else {
      to[row * stride + pack] = load_four(from + row * queries.dims, 4 * pack, queries.dims, false);
    }
    pack += warp_size % packs;
    row += warp_size / packs + (pack >= packs ? 1 : 0);
    if (pack >= packs) pack -= packs;
  }
}

template <int K>
__global__ void __launch_bounds__(max_warps* warp_size, 1)
    rank_kernel(const __grid_constant__ SearchProblem problem, PaddedRows references,
                const __grid_constant__ Bitmasks masks, bool resident) {
  extern __shared__ Pack<float> rank_memory[];
  const int warps = static_cast<int>(blockDim.x) / warp_size;
  const int count = static_cast<int>(problem.references.count());
  const int stride = references.packs;
  Pack<float>* const staged = rank_memory + warp_id() * warp_size * packs_per_query(references);
  const auto* rows = static_cast<const Pack<float>*>(references.data);
  if (resident) {
    Pack<float>* const copy = rank_memory + blockDim.x * packs_per_query(references);
    for (int i = thread_id(); i < count * stride; i += warps * warp_size) {
      cp_async(shared_address(copy + i), rows + i);
    }
    cp_async_wait_all();
    __syncthreads();
    rows = copy;
  }
  const WildMask wild = masks.factored ? find_wild(references.half_norms, masks.tiles) : WildMask{};
  const int packs = ceil_div(problem.queries.dims, 4);

  for (int64_t group = int64_t{blockIdx.x} * warps + warp_id(); group * warp_size < masks.count;
       group += int64_t{gridDim.x} * warps) {
    const int64_t first = masks.first + group * warp_size;
    __syncwarp();
    stage_queries(problem.queries, first, stride, staged);
    Candidates candidates(masks, group, wild);
    RegisterList<float, K> list(problem);
    const int64_t query = first + lane_id();
    const int self = problem.exclude_self ? static_cast<int>(query) : -1;
    // Factored masks have more bits than candidates, and those may be padding or not be allowed.
    const auto usable = [&](int row) {
      return row >= 0 && row != self &&
             is_present(stored_references(problem), problem.allowed, row);
    };
    const Pack<float>* const own = staged + lane_id() * stride;
    cp_async_wait_all();
    __syncwarp();

    while (query < problem.queries.count()) {
      const int pair[2] = {candidates.next(), candidates.next()};
      if (pair[0] < 0) break;
      const bool used[2] = {usable(pair[0]), usable(pair[1])};
      const Pack<float>* const from[2] = {rows + (used[0] ? pair[0] : 0) * stride,
                                          rows + (used[1] ? pair[1] : 0) * stride};
      float sums[2] = {};
#pragma unroll 4
      for (int pack = 0; pack < packs; ++pack) {
        const Pack<float> x = own[pack];
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const Pack<float> y = from[i][pack];
#pragma unroll
          for (int j = 0; j < 4; ++j) sums[i] = add_column(sums[i], x.values[j], y.values[j]);
        }
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) list.insert(used[i] ? sums[i] : infinity<float>, pair[i]);
    }
    write_rows(problem, first, list, *reinterpret_cast<Spill<float>(*)[warp_size]>(staged));
  }
}

/// Finds the nearest without its distance. Most queries have one candidate, and are not read at
/// all.
__global__ void __launch_bounds__(usual_warps* warp_size, 4)
    label_kernel(const __grid_constant__ SearchProblem problem, PaddedRows references,
                 const __grid_constant__ Bitmasks masks) {
  const WildMask wild = find_wild(references.half_norms, masks.tiles);
  // At such a scale, no distance between rows that fit float16 overflows float32.
  const bool trusts = wild.tiles == 0 && *references.scale >= 0x1p-40F &&
                      problem.limit<float>() == largest_finite<float>;
  const StoredRows rows{
      one_cloud(references.data, DType::float32, problem.references.count(), 4 * references.packs)};
  for (int64_t local = int64_t{blockIdx.x} * blockDim.x + thread_id(); local < masks.count;
       local += int64_t{gridDim.x} * blockDim.x) {
    const int64_t query = masks.first + local;
    Candidates candidates(masks, local / warp_size, wild);
    RegisterList<float, 1> list(problem);
    if (trusts && candidates.is_single()) list.indices[0] = candidates.next();
    for (int row = candidates.next(); row >= 0; row = candidates.next()) {
      if (!is_present(rows, problem.allowed, row)) continue;
      list.insert(measure_alone<false>(problem.queries.rows<float>()[query],
                                       StoredRow<float, float>(rows, row), problem.queries.dims),
                  row);
    }
    problem.indices.set(query, list.indices[0]);
  }
}

template <int K = 1>
auto rank_kernel_for(int64_t k) {
  if constexpr (K < max_register_neighbors) {
    if (k > K) return rank_kernel_for<register_capacity(K + 1)>(k);
  }
  return rank_kernel<K>;
}

}  // namespace

void rank_bitmasks(const Operation& op, const SearchProblem& problem, const PaddedRows& references,
                   const Bitmasks& masks) {
  const DeviceLimits& limits = limits_of(op.device());
  if (masks.factored && !problem.needs_distances) {
    constexpr int threads = usual_warps * warp_size;
    const int64_t blocks =
        min(ceil_div<int64_t>(masks.count, threads), limits.resident_blocks(4, 0));
    return launch(op, label_kernel, {blocks, threads}, problem, references, masks);
  }
  const int64_t warp_bytes = int64_t{warp_size} * pack_bytes * packs_per_query(references);
  int64_t row_bytes = problem.references.count() * references.packs * pack_bytes;
  const bool resident = row_bytes + usual_warps * warp_bytes <= limits.shared_bytes;
  if (!resident) row_bytes = 0;
  const bool alone = 2 * (row_bytes + usual_warps * warp_bytes) > limits.shared_bytes;
  const int64_t warps =
      min<int64_t>(alone ? max_warps : usual_warps, (limits.shared_bytes - row_bytes) / warp_bytes);
  Grid grid{0, static_cast<int>(warps * warp_size),
            static_cast<size_t>(row_bytes + warps * warp_bytes)};

  const auto kernel = rank_kernel_for(problem.k);
  reserve_shared_memory(op, reinterpret_cast<const void*>(kernel), grid.shared_bytes);
  int each = 0;
  check(op.name(), cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, grid.threads,
                                                                 grid.shared_bytes));
  grid.blocks = min(ceil_div<int64_t>(masks.count, grid.threads),
                    limits.resident_blocks(each, grid.shared_bytes));
  launch(op, kernel, grid, problem, references, masks, resident);
}

}  // namespace plait::detail::neighbors::cuda
