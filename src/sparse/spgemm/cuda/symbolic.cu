// The symbolic phase of SpGEMM on the GPU. It runs twice: to count each row's columns, and to list
// them. A row's columns are collected in shared memory, so no term is ever stored.
//
// Tiny rows and hubs apart, a warp owns a row, and collects its columns in a hash table. If they
// prove too many, it leaves the row to a second kernel. There a block owns the row, and collects
// one window of columns at a time in a bitmap. The atomics only build sets, so their order changes
// no result.
#include "core/cuda/launch.cuh"
#include "primitives/cuda/pack.cuh"
#include "sparse/spgemm/cuda/bitonic.cuh"
#include "sparse/spgemm/cuda/tiny_rows.cuh"

namespace plait::detail::sparse_ops::cuda {
namespace {

struct SymbolicParams {
  SpgemmProblem problem;
  /// Where the rows' counts go. If it is null, their columns go to `result`.
  int64_t* counts;
  BlockRows result;
  /// The rows that are left to the bitmap kernel, in any order.
  int64_t* long_rows;
  /// The number of those rows, and of those that a block has taken.
  Counter* num_long_rows;
  Counter* num_taken;
};

/// Counts or lists the columns of a tiny row.
struct MergeColumns {
  int64_t* counts;
  BlockRows result;

  __device__ void operator()(const SpgemmProblem& p, int64_t row, RowCursors& cursors) const {
    int64_t entry = counts == nullptr ? result.pos[row] : 0;
    for (uint32_t column; (column = cursors.next_column()) != RowCursors::done; ++entry) {
      if (counts == nullptr) result.crd.set(entry, column);
      cursors.pass(p, column);
    }
    if (counts != nullptr) counts[row] = entry;
  }
};

/// One warp's set of columns.
struct HashedRow {
  static constexpr int max_slots = 2 * spgemm_hashed_columns;
  static constexpr int min_slots = 4 * warp_size;
  static constexpr uint32_t vacant = ~0U;
  static_assert(spgemm_hashed_columns + spgemm_thread_terms * warp_size < max_slots,
                "a step may pass the limit before that is seen");

  TermRuns<warp_size> terms;
  alignas(pack_bytes) uint32_t slots[max_slots];
};

/// Enters a column in a table of 2^bits slots that is not full, and returns whether it is new.
__device__ __forceinline__ bool insert(HashedRow& set, int bits, uint32_t column) {
  for (uint32_t slot = column * 0x9E3779B1U >> (32 - bits);;
       slot = (slot + 1) & ((1U << bits) - 1)) {
    const uint32_t held = atomicCAS(&set.slots[slot], HashedRow::vacant, column);
    if (held == HashedRow::vacant || held == column) return held == HashedRow::vacant;
  }
}

/// Collects a row's columns in 2^bits slots, and returns their number. It returns -1 if they or the
/// terms are too many.
__device__ int collect_hashed(const SpgemmProblem& p, int64_t row, int bits, HashedRow& set) {
  constexpr uint32_t vacant = HashedRow::vacant;
  const int64_t begin = p.a.pos[row];
  const int64_t end = p.a.pos[row + 1];
  if (begin == end) return 0;
  if (end - begin > spgemm_hashed_terms || p.columns > INT32_MAX) return -1;
  for (int slot = 4 * lane_id(); slot < 1 << bits; slot += 4 * warp_size) {
    store_pack<4>(set.slots + slot, {vacant, vacant, vacant, vacant});
  }
  int count = 0;
  int64_t terms = 0;
  for (int64_t a_first = begin; a_first < end; a_first += warp_size) {
    const int64_t own = a_first + lane_id();
    const int64_t total =
        set.terms.list(own < end ? EntryRange::of(p, own) : EntryRange{}, [](int) {});
    terms += total;
    if (terms > spgemm_hashed_terms) return -1;
    TermCursor cursor{set.terms.runs};
    for (int first = 0; first < total; first += spgemm_thread_terms * warp_size) {
      const TermColumns<warp_size> columns(p.b.crd, cursor, first, total);
      int added = 0;
#pragma unroll
      for (int i = 0; i < spgemm_thread_terms; ++i) {
        if (first + i * warp_size + lane_id() < total) added += insert(set, bits, columns.of[i]);
        __syncwarp();
      }
      count += __reduce_add_sync(all_lanes, added);
      if (count > spgemm_hashed_columns) return -1;
    }
  }
  return count;
}

/// Moves the columns in 2^bits slots to the first ones.
__device__ void close_gaps(HashedRow& set, int bits) {
  int count = 0;
  for (int first = 0; first < 1 << bits; first += 4 * warp_size) {
    const Pack<uint32_t, 4> held = load_pack<4>(set.slots + first + 4 * lane_id());
    __syncwarp();
#pragma unroll
    for (const uint32_t column : held.values) {
      const unsigned taken = __ballot_sync(all_lanes, column != HashedRow::vacant);
      if (column != HashedRow::vacant) set.slots[count + popcount(taken & lanes_below())] = column;
      count += popcount(taken);
    }
  }
  __syncwarp();
}

/// Sorts the first `count` slots, with `Each` or more keys in a lane.
template <int Each = 1>
__device__ __forceinline__ void sort_slots(HashedRow& set, int count) {
  if constexpr (Each * warp_size < spgemm_hashed_columns) {
    if (count > Each * warp_size) return sort_slots<2 * Each>(set, count);
  }
  Pack<uint32_t, Each> keys;
#pragma unroll
  for (int i = 0; i < Each; ++i) {
    const int slot = i * warp_size + lane_id();
    keys.values[i] = slot < count ? set.slots[slot] : HashedRow::vacant;
  }
  bitonic_sort(keys.values);
  __syncwarp();
  store_pack(set.slots + lane_id() * Each, keys);
  __syncwarp();
}

__global__ void __launch_bounds__(spgemm_warps* warp_size)
    hashed_rows_kernel(const __grid_constant__ SymbolicParams params,
                       const __grid_constant__ LeftRows left) {
  extern __shared__ __align__(16) char hashed_memory[];
  HashedRow& set = reinterpret_cast<HashedRow*>(hashed_memory)[warp_id()];
  const bool lists = params.counts == nullptr;
  const int64_t stride = int64_t{gridDim.x} * spgemm_warps;
  for (int64_t turn = int64_t{blockIdx.x} * spgemm_warps + warp_id(); turn < left.count();
       turn += stride) {
    const int64_t row = left[turn];
    const int64_t first = lists ? params.result.pos[row] : 0;
    const int64_t most = lists ? params.result.pos[row + 1] - first : spgemm_hashed_columns;
    if (most == 0 || is_hub(params.problem, row)) continue;
    const int bits =
        bit_length(clamp<int64_t>(4 * most, HashedRow::min_slots, HashedRow::max_slots) - 1);
    const int count =
        most > spgemm_hashed_columns ? -1 : collect_hashed(params.problem, row, bits, set);
    if (count < 0) {
      if (lane_id() == 0) params.long_rows[atomicAdd(params.num_long_rows, Counter{1})] = row;
    } else if (!lists) {
      if (lane_id() == 0) params.counts[row] = count;
    } else {
      close_gaps(set, bits);
      sort_slots(set, count);
      for (int i = lane_id(); i < count; i += warp_size) {
        params.result.crd.set(first + i, set.slots[i]);
      }
    }
    __syncwarp();
  }
}

/// One block's set of columns. The bitmap follows it in shared memory.
struct BitmapRow {
  TermRuns<spgemm_block_threads> terms;
  /// The least column beyond the window.
  Counter next_column;
  Counter turn;
  int warp_counts[spgemm_block_threads / warp_size];

  __device__ uint32_t* words() { return reinterpret_cast<uint32_t*>(this + 1); }
};

/// Sets the bits of a row's columns in the window of `width` columns from `base` on, and lowers
/// `next_column`.
__device__ void mark_window(const SpgemmProblem& p, int64_t row, int64_t base, int width,
                            BitmapRow& set) {
  constexpr int threads = spgemm_block_threads;
  const int64_t end = p.a.pos[row + 1];
  for (int64_t a_first = p.a.pos[row]; a_first < end; a_first += threads) {
    const int64_t entry = a_first + thread_id();
    EntryRange own = entry < end ? EntryRange::of(p, entry) : EntryRange{};
    if (base > 0) own.begin = p.b.crd.first_above(own.begin, own.end, base - 1);
    if (p.columns - base > width) {
      const int64_t beyond = p.b.crd.first_above(own.begin, own.end, base + width - 1);
      if (beyond < own.end) atomicMin(&set.next_column, static_cast<Counter>(p.b.crd[beyond]));
      own.end = beyond;
    }
    const int64_t total = set.terms.list(own, [](int) {});
    TermCursor cursor{set.terms.runs};
    for (int64_t first = 0; first < total; first += spgemm_thread_terms * threads) {
      const TermColumns<threads> columns(p.b.crd, cursor, first, total);
#pragma unroll
      for (int i = 0; i < spgemm_thread_terms; ++i) {
        const uint32_t place = columns.of[i] - static_cast<uint32_t>(base);
        if (first + i * threads + thread_id() < total) {
          atomicOr(set.words() + place / 32, 1U << place % 32);
        }
      }
    }
  }
}

/// A warp lists the columns of `steps` times 32 words from `entry` on. Bit 0 is the column `base`.
__device__ void list_words(const uint32_t* words, int steps, int64_t base, IndexArray crd,
                           int64_t entry) {
  for (int word = lane_id(); word < steps * warp_size; word += warp_size) {
    uint32_t bits = words[word];
    if (__all_sync(all_lanes, bits == 0)) continue;
    const int through = warp_inclusive_sum(popcount(bits));
    for (int64_t at = entry + through - popcount(bits); bits != 0; bits &= bits - 1) {
      crd.set(at++, base + word * 32 + lowest_bit(bits));
    }
    entry += __shfl_sync(all_lanes, through, warp_size - 1);
  }
}

/// The bitmap has `thread_words` words for each thread. A warp counts, lists and clears neighbours.
__global__ void __launch_bounds__(spgemm_block_threads)
    bitmap_rows_kernel(const __grid_constant__ SymbolicParams params, int thread_words) {
  extern __shared__ __align__(16) char bitmap_memory[];
  BitmapRow& set = *reinterpret_cast<BitmapRow*>(bitmap_memory);
  const SpgemmProblem& p = params.problem;
  const bool lists = params.counts == nullptr;
  const int warp_words = thread_words * warp_size;
  uint32_t* own = set.words() + warp_id() * warp_words;
  for (;;) {
    if (thread_id() == 0) set.turn = atomicAdd(params.num_taken, Counter{1});
    __syncthreads();
    if (set.turn >= *params.num_long_rows) return;
    const int64_t row = params.long_rows[set.turn];
    int64_t count = 0;
    int64_t base = 0;
    do {
      for (int word = lane_id(); word < warp_words; word += warp_size) own[word] = 0;
      if (thread_id() == 0) set.next_column = p.columns;
      __syncthreads();
      mark_window(p, row, base, spgemm_block_threads * thread_words * 32, set);
      __syncthreads();
      const auto next = static_cast<int64_t>(set.next_column);
      int found = 0;
      for (int word = lane_id(); word < warp_words; word += warp_size) found += popcount(own[word]);
      found = __reduce_add_sync(all_lanes, found);
      if (lane_id() == 0) set.warp_counts[warp_id()] = found;
      __syncthreads();
      const int each =
          lane_id() < spgemm_block_threads / warp_size ? set.warp_counts[lane_id()] : 0;
      if (lists && found > 0) {
        const int before = __reduce_add_sync(all_lanes, lane_id() < warp_id() ? each : 0);
        list_words(own, thread_words, base + warp_id() * warp_words * 32, params.result.crd,
                   params.result.pos[row] + count + before);
      }
      count += __reduce_add_sync(all_lanes, each);
      base = next;
    } while (base < p.columns);
    if (!lists && thread_id() == 0) params.counts[row] = count;
  }
}

void find_columns(const Operation& op, const SpgemmProblem& problem, int64_t* counts,
                  const BlockRows& result) {
  const int64_t rows = problem.a.count;
  if (rows == 0) return;
  const auto memory = op.scratch<int64_t>(rows + 2);
  auto* counters = reinterpret_cast<Counter*>(memory.data());
  const SymbolicParams params{problem, counts, result, memory.data() + 2, counters, counters + 1};
  check(op.name(), cudaMemsetAsync(counters, 0, 2 * sizeof(Counter), op.stream()));
  const int64_t multiprocessors = limits_of(op.device()).multiprocessors;
  Scratch<int64_t> list;
  const LeftRows left = merge_tiny_rows(op, problem, MergeColumns{counts, result}, list);
  launch(op, hashed_rows_kernel,
         {blocks_for(op, left), spgemm_warps * warp_size, shared_size<HashedRow[spgemm_warps]>()},
         params, left);
  const auto thread_words = static_cast<int>(
      min<int64_t>((problem.columns - 1) / (32 * spgemm_block_threads) + 1, spgemm_thread_words));
  launch(op, bitmap_rows_kernel,
         {min(rows, 8 * multiprocessors), spgemm_block_threads,
          sizeof(BitmapRow) + sizeof(uint32_t) * spgemm_block_threads * thread_words},
         params, thread_words);
  if (problem.hubs != nullptr) find_hub_columns(op, problem, counts, result);
}

}  // namespace

void count_columns(const Operation& op, const SpgemmProblem& problem, int64_t* counts) {
  find_columns(op, problem, counts, {});
}

void list_columns(const Operation& op, const SpgemmProblem& problem, const BlockRows& result) {
  find_columns(op, problem, nullptr, result);
}

}  // namespace plait::detail::sparse_ops::cuda
