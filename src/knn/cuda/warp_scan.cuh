// The brute-force search by warps, for any kind of top-k list.
//
// A warp owns a few queries and walks the references in tiles of 256. A lane computes the distances
// from every query to 8 references of the tile. Then, one query at a time, the references nearer
// than its k-th are gathered in shared memory and handed to its list. Warps never wait for each
// other.
//
// Where the queries are too few to fill the GPU, several warps each take a slice of the references,
// and their lists are merged afterwards.
//
// The references come from a transposed copy. A scan *in place* needs none, and is slower: each
// warp transposes a few columns of its tile at a time, through shared memory.
//
// Points have the type T. A list holds values of the type Key, which is T for distances and
// KeyOf<T> for inner products.
#pragma once

#include "knn/cuda/sorting_networks.cuh"
#include "knn/cuda/stored_rows.cuh"
#include "knn/products.hpp"

namespace plait::detail::neighbors::cuda {

inline constexpr int scan_warps = 4;
inline constexpr int per_lane = 8;
inline constexpr int scan_tile = per_lane * warp_size;
/// How many columns of its queries a warp holds at once.
inline constexpr int scan_columns = 64;

template <class T>
inline constexpr int scan_queries = 32 / sizeof(T);

/// How many columns ahead a warp asks for its references.
inline constexpr int scan_prefetch = 6;

struct ScanParams {
  /// The search, and a copy whose result has a row for each query and slice.
  SearchProblem problems[2];
  /// The references, as transpose_references lays them out, unless the scan is in place.
  const void* tiles;
  QuerySubset subset;
  /// How many rows the second problem's result has.
  int64_t slice_rows;
  int64_t max_slices;

  __device__ __forceinline__ int64_t count() const {
    return subset.rows ? static_cast<int64_t>(*subset.count) : problems[0].queries.count();
  }
  __device__ __forceinline__ int64_t query_at(int64_t place) const {
    return subset.rows ? subset.rows[place] : place;
  }
  /// Returns the number of slices for `count` queries, which must be at least 1.
  PLAIT_INLINE uint32_t slices_for(int64_t count) const {
    if (2 * count > slice_rows) return 1;
    return min<uint32_t>(static_cast<uint32_t>(slice_rows) / static_cast<uint32_t>(count),
                         max_slices);
  }
};

using ScanKernel = void (*)(ScanParams);

/// Lays out the references, runs the kernel, and merges the slices.
void run_scan(const Operation& op, const SearchProblem& problem, QuerySubset subset,
              ScanKernel kernel, size_t shared_bytes, bool in_place);

/// Some columns of a tile. The spare Pack of each spreads them over the banks, and add_columns
/// reads one column too many.
template <class T>
struct TileColumns {
  static constexpr int count = 32 / sizeof(T);
  static constexpr int stride = scan_tile / Pack<T>::size + 1;

  Pack<T> packs[count + 1][stride];

  /// Copies the columns from `first` on. A lane owns one of them.
  template <class Word>
  __device__ __forceinline__ void fill(const SearchProblem& problem, int64_t tile, int first) {
    constexpr int batch = 8;
    constexpr int step = warp_size / count;
    const StoredRows stored = stored_references(problem);
    const int axis = min(first + lane_id() % count, stored.rows.dims - 1);
    T* const to = reinterpret_cast<T*>(packs[lane_id() % count]);
    const auto row_at = [&](int place) {
      return StoredRow<T, Word>(stored, min(tile + place, stored.rows.count() - 1));
    };
#pragma unroll 1
    for (int place = lane_id() / count; place < scan_tile; place += batch * step) {
      Word words[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) words[i] = row_at(place + i * step).words[axis];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const int own = place + i * step;
        to[own] = is_present(stored, problem.allowed, tile + own) ? row_at(own).widen(words[i])
                                                                  : infinity<T>;
      }
    }
  }
};

template <class T, class List, class Key, bool InPlace>
struct ScanStorage {
  Pack<T> columns[scan_columns][2];
  Candidate<Key> staged[scan_tile];
  typename List::Storage lists[scan_queries<T>];
  std::conditional_t<InPlace, TileColumns<T>, char> tile;
};

/// The place in a tile of a lane's i-th reference.
template <class T>
__device__ __forceinline__ int place_in_tile(int i) {
  constexpr int run = Pack<T>::size;
  return i / run * run * warp_size + lane_id() * run + i % run;
}

template <class Word>
__device__ __forceinline__ int count_below(const Word (&distances)[per_lane], Word bound) {
  int count = 0;
#pragma unroll
  for (int i = 0; i < per_lane; ++i) {
    if constexpr (sizeof(Word) == 4) {  // the compiler's own choice takes three instructions
      asm("{ .reg .pred p; setp.lt.u32 p, %1, %2; @p add.s32 %0, %0, 1; }"
          : "+r"(count)
          : "r"(distances[i]), "r"(bound));
    } else {
      count += distances[i] < bound ? 1 : 0;
    }
  }
  return count;
}

/// Lowers `bound` by bisection until k, or a few more, of the tile's distances lie below it.
template <class Key, class Word>
__device__ __forceinline__ Word tighten(const Word (&distances)[per_lane], Word bound, int k,
                                        int enough) {
  using Signed = std::make_signed_t<Word>;
  Word minimum = bound;
#pragma unroll
  for (int i = 0; i < per_lane; ++i) minimum = min(minimum, distances[i]);
  // With k up to 32 the answer is no more than the largest of the lanes' minima.
  Word maximum = minimum;
  if (k > warp_size) {
#pragma unroll
    for (int i = 0; i < per_lane; ++i) maximum = max(maximum, min(distances[i], bound));
  }
  // The reductions are signed, and only a product's key can have its top bit set.
  constexpr Word flip = std::is_integral_v<Key> ? top_bit<Word> : 0;
  Word low = static_cast<Word>(warp_min(static_cast<Signed>(minimum ^ flip))) ^ flip;
  Word high =
      min(bound, static_cast<Word>(warp_max(static_cast<Signed>(maximum ^ flip)) + 1) ^ flip);
  while (high - low > 1) {
    const Word middle = high - (high - low) / 2;
    const int count = __reduce_add_sync(all_lanes, count_below(distances, middle));
    if (count < k) {
      low = middle;
    } else {
      high = middle;
      if (count <= enough) break;
    }
  }
  return high;
}

/// Gathers the distances below `bound`, or enough of the least of them, and returns their number.
template <class T>
__device__ __forceinline__ int stage(const Bits<T> (&distances)[per_lane], Bits<T> bound, int k,
                                     uint32_t first, Candidate<T>* staged) {
  const int enough = max(warp_size, k + 8);
  int own = count_below(distances, bound);
  if (__reduce_add_sync(all_lanes, own) > enough + warp_size / 2) {
    bound = tighten<T>(distances, bound, k, enough);
    own = count_below(distances, bound);
  }
  const int through = warp_inclusive_sum(own);
  Candidate<T>* next = staged + (through - own);
#pragma unroll
  for (int i = 0; i < per_lane; ++i) {
    if (distances[i] < bound) *next++ = {first + place_in_tile<T>(i), distances[i]};
  }
  __syncwarp();
  return __shfl_sync(all_lanes, through, warp_size - 1);
}

/// Adds `count` columns to the distances or products. It reads one column of references ahead.
template <bool Products, bool InPlace, class T, int Queries>
__device__ __forceinline__ void add_columns(T (&sums)[Queries][per_lane],
                                            const Pack<T> (*columns)[2],
                                            const Pack<T>* __restrict__ references, int count) {
  constexpr int run = Pack<T>::size;
  constexpr int loads = per_lane / run;
  Pack<T> ahead[loads];
#pragma unroll
  for (int i = 0; i < loads; ++i) ahead[i] = references[i * warp_size];
#pragma unroll 2
  for (int column = 0; column < count; ++column) {
    Pack<T> own[loads];
    references += InPlace ? TileColumns<T>::stride : loads * warp_size;
    if constexpr (!InPlace) {
      asm volatile("prefetch.global.L1 [%0];" ::"l"(references + scan_prefetch * loads * warp_size +
                                                    lane_id() * (loads - 1)));
    }
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      own[i] = ahead[i];
      ahead[i] = references[i * warp_size];
    }
    const Pack<T> queries[2] = {columns[column][0], columns[column][1]};
#pragma unroll
    for (int q = 0; q < Queries; ++q) {
#pragma unroll
      for (int i = 0; i < per_lane; ++i) {
        const T query = queries[q / run].values[q % run];
        const T reference = own[i / run].values[i % run];
        sums[q][i] = Products ? fused(query, reference, sums[q][i])
                              : add_column(sums[q][i], query, reference);
      }
    }
  }
}

/// Copies row q of the sums, by a tree of uniform branches. A run-time index would move them from
/// registers to memory.
template <int First, int Count, class T, int Queries>
__device__ __forceinline__ void take_row(const T (&sums)[Queries][per_lane], int q,
                                         Bits<T> (&row)[per_lane]) {
  if constexpr (Count == 1) {
#pragma unroll
    for (int i = 0; i < per_lane; ++i) {
      row[i] = bits_of(sums[First][i]);
      if constexpr (sizeof(T) == 4) asm volatile("" : "+r"(row[i]));  // keeps the branch
    }
  } else if (q < First + Count / 2) {
    take_row<First, Count / 2>(sums, q, row);
  } else {
    take_row<First + Count / 2, Count / 2>(sums, q, row);
  }
}

template <class T, class List, class Key, bool InPlace>
__global__ void __launch_bounds__(scan_warps* warp_size, sizeof(T) == 4 ? 4 : 3)
    scan_kernel(const __grid_constant__ ScanParams params) {
  constexpr int queries = scan_queries<T>;
  constexpr bool products = std::is_integral_v<Key>;
  extern __shared__ Pack<char> scan_memory[];
  const int warp = __shfl_sync(all_lanes, warp_id(), 0);  // so that it is known to be uniform
  auto& shared = reinterpret_cast<ScanStorage<T, List, Key, InPlace>*>(scan_memory)[warp];
  const SearchProblem& problem = params.problems[0];
  const int64_t total = params.count();
  if (total == 0) return;
  const uint32_t slices = params.slices_for(total);
  int64_t first = (int64_t{blockIdx.x} * scan_warps + warp) * queries;
  uint32_t slice = 0;
  if (slices > 1) {
    const uint32_t padded = ceil_div<uint32_t>(total, queries) * queries;
    slice = static_cast<uint32_t>(first) / padded;
    first -= int64_t{slice} * padded;
  }
  if (first >= total || slice >= slices) return;
  const int owned = static_cast<int>(min<int64_t>(queries, total - first));
  const int dims = problem.queries.dims;
  const int k = static_cast<int>(min<int64_t>(problem.k, scan_tile));

  // Lane q keeps the state of query q.
  const int64_t place = first + min(lane_id() % queries, owned - 1);
  const int64_t query = params.query_at(place);
  const int64_t row = slices > 1 ? place * slices + slice : query;
  const RowRange range = references_of(problem, query);
  const auto begin = static_cast<uint32_t>(range.begin);
  const auto end = static_cast<uint32_t>(range.end);
  const uint32_t self = problem.exclude_self ? static_cast<uint32_t>(query) : ~0U;
  Bits<T> bound = products ? key_of(problem.limit<T>()) + 1 : bits_of(past_limit<T>(problem));
  unsigned empty = ~0U;
  const auto list = [&](int q) {
    return List(params.problems[slices > 1 ? 1 : 0], __shfl_sync(all_lanes, row, q),
                shared.lists[q]);
  };
  for (int q = 0; q < owned; ++q) list(q).clear();

  uint32_t stop = __reduce_max_sync(all_lanes, end);
  uint32_t start = __reduce_min_sync(all_lanes, begin) / scan_tile * scan_tile;
  if (slices > 1 && start < stop) {
    const uint32_t length = ceil_div(stop - start, slices * scan_tile) * scan_tile;
    start += slice * length;
    stop = min(stop, start + length);
  }
  for (uint32_t tile = start; tile < stop; tile += scan_tile) {
    T sums[queries][per_lane] = {};
    for (int column = 0; column < dims; column += scan_columns) {
      const int count = min(scan_columns, dims - column);
      if (tile == start || dims > scan_columns) {
        const T* point = problem.queries.rows<T>()[query] + column;
        __syncwarp();
        for (int i = lane_id(); i < count * queries; i += warp_size) {
          reinterpret_cast<T*>(shared.columns)[i] = point[i / queries];
        }
        __syncwarp();
      }
      if constexpr (InPlace) {
        for (int done = 0; done < count; done += shared.tile.count) {
          __syncwarp();
          visit_words<T>(problem.references.dtype, [&]<class Word>(Word) {
            shared.tile.template fill<Word>(problem, tile, column + done);
          });
          __syncwarp();
          add_columns<products, true>(sums, shared.columns + done, shared.tile.packs[0] + lane_id(),
                                      min(+shared.tile.count, count - done));
        }
      } else {
        const T* from = static_cast<const T*>(params.tiles) + int64_t{tile} * dims +
                        int64_t{column} * scan_tile;
        add_columns<products, false>(sums, shared.columns,
                                     reinterpret_cast<const Pack<T>*>(from) + lane_id(), count);
      }
    }
    if constexpr (products) {
#pragma unroll
      for (int i = 0; i < queries * per_lane; ++i) {
        T& sum = sums[i / per_lane][i % per_lane];
        sum = value_of(key_of(distance_of_product(sum)));  // only its bits are used from here on
      }
    }

    unsigned near = 0;
#pragma unroll
    for (int q = 0; q < queries; ++q) {
      Bits<T> minimum = bits_of(sums[q][0]);
#pragma unroll
      for (int i = 1; i < per_lane; ++i) minimum = min(minimum, bits_of(sums[q][i]));
      if (minimum < __shfl_sync(all_lanes, bound, q)) near |= 1U << q;
    }
    near = __reduce_or_sync(all_lanes, near) & ((1U << owned) - 1);
    const unsigned partial =
        __ballot_sync(all_lanes, begin > tile || end < tile + scan_tile || self - tile < scan_tile);
    for (; near != 0; near &= near - 1) {
      const int q = __ffs(static_cast<int>(near)) - 1;
      Bits<T> distances[per_lane];
      take_row<0, queries>(sums, q, distances);
      if (partial >> q & 1) {
        const uint32_t low = __shfl_sync(all_lanes, begin, q);
        const uint32_t high = __shfl_sync(all_lanes, end, q);
        const uint32_t skipped = __shfl_sync(all_lanes, self, q);
#pragma unroll
        for (int i = 0; i < per_lane; ++i) {
          const uint32_t index = tile + place_in_tile<T>(i);
          if (index < low || index >= high || index == skipped) distances[i] = ~Bits<T>{0};
        }
      }
      // Tiles come in order, so a distance equal to the k-th has lost the tie.
      const int count =
          stage<Key>(distances, __shfl_sync(all_lanes, bound, q), k, tile, shared.staged);
      const Bits<T> last = list(q).absorb(shared.staged, count, empty >> q & 1);
      if (lane_id() == q) bound = min(bound, last);
      empty &= ~(1U << q);
      __syncwarp();
    }
  }
  for (int q = 0; q < owned; ++q) list(q).finish();
}

template <class T, class List, class Key = T, bool InPlace = false>
void launch_scan(const Operation& op, const SearchProblem& problem, QuerySubset subset) {
  run_scan(op, problem, subset, scan_kernel<T, List, Key, InPlace>,
           shared_size<ScanStorage<T, List, Key, InPlace>[scan_warps]>(), InPlace);
}

}  // namespace plait::detail::neighbors::cuda
