// The brute-force search with an insertion-sort top-k. A thread owns a query and keeps its sorted
// list in registers.
//
// The block copies references to shared memory, in tiles of 32 stored by column. A thread computes
// a tile's distances, notes in a mask which are below its k-th, and inserts only those. A warp then
// takes as many turns as its busiest lane has candidates, and not one for each reference.
#include "knn/cuda/register_list.cuh"
#include "primitives/cuda/ptx/async_copy.cuh"

namespace plait::detail::neighbors::cuda {
namespace {

constexpr int threads = 128;
constexpr int warps = threads / warp_size;
constexpr int tile_shift = 5;
constexpr int tile_size = 1 << tile_shift;
static_assert(tile_size == spill_values);

/// How many columns are staged at once, of one tile or of several.
template <class T>
constexpr int staged_columns = 128 / sizeof(T);

template <class T>
struct Staging {
  /// A double buffer: one half is read while the other is filled.
  Pack<T> references[2][staged_columns<T>][tile_size / Pack<T>::size];
  Spill<T> spills[warps][warp_size];
};

/// Bit 31 - i says whether reference `first + i` is in [begin, end) and is not `self`.
__device__ __forceinline__ uint32_t allowed_in_tile(uint32_t first, uint32_t begin, uint32_t end,
                                                    uint32_t self) {
  const auto from = [&](uint32_t row) {
    return __funnelshift_rc(~0U, 0, ::max(row, first) - first);
  };
  return from(begin) & ~from(end) & ~__funnelshift_rc(1U << 31, 0, self - first);
}

/// Copies some columns of a warp's queries into to[column][query].
template <class T>
__device__ __forceinline__ void copy_queries(Rows<T> queries, int64_t first, int column, int count,
                                             T (*to)[warp_size + 1]) {
  const int shift = 32 - __clz(count - 1);
  const int own = lane_id() & ((1 << shift) - 1);
  const int rows = static_cast<int>(min<int64_t>(warp_size, queries.count - first));
  const int step = warp_size >> shift;
  const T* from = queries[first + (lane_id() >> shift)] + column + own;
  __syncwarp();
#pragma unroll 4
  for (int row = lane_id() >> shift; row < rows && own < count; row += step) {
    cp_async_cached<sizeof(T)>(shared_address(&to[own][row]), from);
    from += int64_t{step} * queries.dims;
  }
  cp_async_commit();
}

/// Adds `count` columns to a query's distances from a tile, or to its products.
template <bool Products, class T>
__device__ __forceinline__ void add_columns(T (&sums)[tile_size], const T (*queries)[warp_size + 1],
                                            const Pack<T> (*columns)[tile_size / Pack<T>::size],
                                            int count) {
  constexpr int run = Pack<T>::size;
#pragma unroll 4
  for (int c = 0; c < count; ++c) {
    const T value = queries[c][lane_id()];
#pragma unroll
    for (int i = 0; i < tile_size; i += run) {
      const Pack<T> references = columns[c][i / run];
#pragma unroll
      for (int j = 0; j < run; ++j) {
        sums[i + j] = Products ? fused(value, references.values[j], sums[i + j])
                               : add_column(sums[i + j], value, references.values[j]);
      }
    }
  }
}

template <class T, int K, bool Products>
__global__ void __launch_bounds__(threads)
    insertion_kernel(const __grid_constant__ SearchProblem problem,
                     const Pack<T>* __restrict__ tiles) {
  constexpr int run = Pack<T>::size;
  __shared__ Staging<T> shared;
  extern __shared__ Pack<char> query_memory[];
  Spill<T>& spill = shared.spills[warp_id()][lane_id()];
  const int dims = problem.queries.dims;
  const int width = min(dims, staged_columns<T>);
  const int staged_tiles = staged_columns<T> / width;
  auto* queries = reinterpret_cast<T(*)[warp_size + 1]>(query_memory) + warp_id() * width;

  const int64_t first = int64_t{blockIdx.x} * threads;
  const int64_t last = min(first + threads, problem.queries.count()) - 1;
  const int64_t query = min(first + thread_id(), last);
  const RowRange own = references_of(problem, query);
  const uint32_t self = problem.exclude_self ? static_cast<uint32_t>(query) : ~0U;
  const auto start =
      static_cast<uint32_t>(references_of(problem, first).begin) / tile_size * tile_size;
  const auto stop = static_cast<uint32_t>(references_of(problem, last).end);

  RegisterList<T, K> list(problem);

  constexpr int column_packs = tile_size / run;
  const Pack<T>* source = tiles + int64_t{start} / run * dims + thread_id();
  const auto fetch = [&](int buffer) {
#pragma unroll
    for (int i = 0; i < staged_columns<T> * column_packs; i += threads) {
      cp_async(shared_address(&shared.references[buffer][0][0] + i + thread_id()), source + i);
    }
    cp_async_commit();
  };
  int buffer = 1;
  fetch(0);

  int tile = 0;
  for (uint32_t base = start; base < stop; base += tile_size) {
    T sums[tile_size] = {};
    for (int column = 0; column < dims; column += width) {
      const int count = min(width, dims - column);
      if (tile == 0) {
        if (base == start || dims > width) {
          copy_queries(problem.queries.rows<T>(), first + warp_id() * warp_size, column, count,
                       queries);
        }
        cp_async_wait<0>();
        __syncthreads();
        source += staged_tiles * count * column_packs;
        fetch(buffer);
        buffer ^= 1;
      }
      add_columns<Products, T>(sums, queries, shared.references[buffer] + tile * width, count);
    }
    if constexpr (Products) {
#pragma unroll
      for (T& sum : sums) sum = distance_of_product(sum);
    }
    tile = tile + 1 == staged_tiles ? 0 : tile + 1;

    const uint32_t allowed = allowed_in_tile(base, own.begin, own.end, self);
    if (K == 1 && allowed == ~0U) {
#pragma unroll
      for (int i = 0; i < tile_size; ++i) list.insert(sums[i], static_cast<int32_t>(base + i));
      continue;
    }
    // The sign of a difference is cheaper to collect than a comparison. A NaN may slip in, and
    // `insert` ignores it.
    uint32_t near = 0;
#pragma unroll
    for (int i = 0; i < tile_size; ++i) {
      const Bits<T> difference = bits_of(sums[i] - list.distances[K - 1]);
      near = __funnelshift_l(static_cast<uint32_t>(difference >> (8 * sizeof(T) - 32)), near, 1);
      spill.packs[i / run].values[i % run] = sums[i];
    }
    for (near &= allowed; near != 0;) {
      const int i = __clz(static_cast<int>(near));
      near ^= 0x80000000U >> i;
      list.insert(spill.values[i], static_cast<int32_t>(base + i));
    }
  }
  cp_async_wait<0>();
  write_rows(problem, first + warp_id() * warp_size, list, shared.spills[warp_id()]);
}

template <class T, int K = 1>
void search_with_capacity(const Operation& op, const SearchProblem& problem) {
  if constexpr (K < max_register_neighbors) {
    if (problem.k > K) return search_with_capacity<T, register_capacity(K + 1)>(op, problem);
  }
  static_assert(sizeof(Staging<T>) + sizeof(T) * (threads + warps) * staged_columns<T> <=
                portable_shared_bytes);
  const size_t query_bytes =
      sizeof(T) * (threads + warps) * min(problem.queries.dims, staged_columns<T>);
  const Grid grid{ceil_div<int64_t>(problem.queries.count(), threads), threads, query_bytes};
  const Array tiles = transpose_references(op, problem, tile_shift);
  launch(op, problem.products ? insertion_kernel<T, K, true> : insertion_kernel<T, K, false>, grid,
         problem, static_cast<const Pack<T>*>(tiles.data()));
}

}  // namespace

void search_insertion(const Operation& op, const SearchProblem& problem) {
  if (problem.k > max_register_neighbors) return search_long_lists(op, problem);
  visit_points(problem.queries.dtype, [&]<class T>(T) { search_with_capacity<T>(op, problem); });
}

}  // namespace plait::detail::neighbors::cuda
