// The symbolic phase of SpGEMM on the GPU. It runs twice: to count each row's columns, and to list
// them. A row's columns are collected in shared memory, so no term is ever stored.
//
// A warp owns a row, and collects its columns in a hash table. If they prove too many, it leaves
// the row to a second kernel. There a block owns the row, and collects one window of columns at a
// time in a bitmap. The atomics only build sets, so their order changes no result.
#include "core/cuda/launch.cuh"
#include "primitives/cuda/warp.cuh"
#include "sparse/spgemm/kernels.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

using Counter = unsigned long long;

struct SymbolicParams {
  SpgemmProblem problem;
  /// Where the rows' counts go. If it is null, their columns go to `result`.
  int64_t* counts;
  BlockRows result;
  /// The rows that are left to the bitmap kernel, in any order, and their number.
  int64_t* long_rows;
  Counter* num_long_rows;
};

/// One warp's set of columns.
struct HashedRow {
  static constexpr int max_slots = 2 * spgemm_hashed_columns;
  static constexpr uint32_t vacant = ~0U;

  uint32_t slots[max_slots];
  /// The columns in the order of their arrival. One step may pass the limit before that is seen.
  uint32_t columns[spgemm_hashed_columns + warp_size];
};

struct BitmapRow {
  uint32_t words[spgemm_bitmap_threads * spgemm_thread_words];
  /// The least column beyond the window.
  Counter next_column;
  int warp_totals[spgemm_bitmap_threads / warp_size];
  int total;
};

/// Returns the number of a row's terms, or some number above the limit for hashing.
__device__ int count_terms(const SpgemmProblem& p, int64_t begin, int64_t end) {
  constexpr int64_t too_many = spgemm_hashed_terms + 1;
  int64_t terms = 0;
  for (int64_t entry = begin + lane_id(); entry < end && terms < too_many; entry += warp_size) {
    const int64_t k = p.a.crd[entry];
    terms += p.b.pos[k + 1] - p.b.pos[k];
  }
  return __reduce_add_sync(all_lanes, static_cast<int>(min(terms, too_many)));
}

/// Enters a column in a table of 2^bits slots that is not full, and returns whether it is new.
__device__ bool insert(HashedRow& set, int bits, uint32_t column) {
  for (uint32_t slot = column * 0x9E3779B1U >> (32 - bits);;
       slot = (slot + 1) & ((1U << bits) - 1)) {
    const uint32_t held = atomicCAS(&set.slots[slot], HashedRow::vacant, column);
    if (held == HashedRow::vacant || held == column) return held == HashedRow::vacant;
  }
}

/// Collects a row's columns, and returns their number. It returns -1 if they are too many.
__device__ int collect_hashed(const SpgemmProblem& p, int64_t row, HashedRow& set) {
  const int64_t begin = p.a.pos[row];
  const int64_t end = p.a.pos[row + 1];
  const int terms = count_terms(p, begin, end);
  if (terms == 0) return 0;
  if (terms > spgemm_hashed_terms || p.columns > INT32_MAX) return -1;
  const int bits = bit_length(min(2 * terms, int{HashedRow::max_slots}) - 1);
  for (int slot = lane_id(); slot < 1 << bits; slot += warp_size)
    set.slots[slot] = HashedRow::vacant;
  __syncwarp();

  int count = 0;
  for (int64_t first = begin; first < end; first += warp_size) {
    const bool has_entry = first + lane_id() < end;
    const int64_t k = has_entry ? p.a.crd[first + lane_id()] : 0;
    const int64_t own_begin = has_entry ? p.b.pos[k] : 0;
    const int own_length = has_entry ? static_cast<int>(p.b.pos[k + 1] - own_begin) : 0;
    for (unsigned left = __ballot_sync(all_lanes, own_length > 0); left != 0; left &= left - 1) {
      const int64_t b_begin = __shfl_sync(all_lanes, own_begin, lowest_bit(left));
      const int length = __shfl_sync(all_lanes, own_length, lowest_bit(left));
      for (int done = 0; done < length; done += warp_size) {
        const bool has_term = done + lane_id() < length;
        const auto column =
            static_cast<uint32_t>(has_term ? p.b.crd[b_begin + done + lane_id()] : 0);
        const bool is_new = has_term && insert(set, bits, column);
        const unsigned added = __ballot_sync(all_lanes, is_new);
        if (is_new) set.columns[count + popcount(added & lanes_below())] = column;
        count += popcount(added);
        if (count > spgemm_hashed_columns) return -1;
      }
    }
  }
  return count;
}

/// A warp's bitonic sort of `count` columns, which have room to be padded to a power of two.
__device__ void sort_columns(uint32_t* columns, int count) {
  const int size = 1 << bit_length(count - 1);
  for (int i = count + lane_id(); i < size; i += warp_size) columns[i] = HashedRow::vacant;
  __syncwarp();
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      for (int pair = lane_id(); pair < size / 2; pair += warp_size) {
        const int low = 2 * pair - (pair & (gap - 1));
        const uint32_t x = columns[low];
        const uint32_t y = columns[low + gap];
        if ((x > y) != ((low & run) == 0)) continue;
        columns[low] = y;
        columns[low + gap] = x;
      }
      __syncwarp();
    }
  }
}

__global__ void __launch_bounds__(spgemm_warps* warp_size)
    hashed_rows_kernel(const __grid_constant__ SymbolicParams params) {
  extern __shared__ __align__(16) char hashed_memory[];
  HashedRow& set = reinterpret_cast<HashedRow*>(hashed_memory)[warp_id()];
  const int64_t stride = int64_t{gridDim.x} * spgemm_warps;
  for (int64_t row = int64_t{blockIdx.x} * spgemm_warps + warp_id(); row < params.problem.a.count;
       row += stride) {
    const bool lists = params.counts == nullptr;
    const int64_t first = lists ? params.result.pos[row] : 0;
    const bool is_long = lists && params.result.pos[row + 1] - first > spgemm_hashed_columns;
    const int count = is_long ? -1 : collect_hashed(params.problem, row, set);
    if (count < 0) {
      if (lane_id() == 0) params.long_rows[atomicAdd(params.num_long_rows, Counter{1})] = row;
    } else if (!lists) {
      if (lane_id() == 0) params.counts[row] = count;
    } else if (count > 0) {
      sort_columns(set.columns, count);
      for (int i = lane_id(); i < count; i += warp_size) {
        params.result.crd.set(first + i, set.columns[i]);
      }
    }
    __syncwarp();
  }
}

/// Sets the bits of a row's columns in the window of `width` columns from `base` on, and lowers
/// `next_column`. Each lane finds the part of one row of b, and then the warp reads those in turn.
__device__ void mark_window(const SpgemmProblem& p, int64_t row, int64_t base, int width,
                            BitmapRow& set) {
  constexpr int warps = spgemm_bitmap_threads / warp_size;
  const int64_t end = p.a.pos[row + 1];
  for (int64_t first = p.a.pos[row] + warp_id(); first < end; first += spgemm_bitmap_threads) {
    int64_t own_begin = 0;
    int64_t own_end = 0;
    if (const int64_t entry = first + lane_id() * warps; entry < end) {
      const int64_t k = p.a.crd[entry];
      own_begin = p.b.pos[k];
      own_end = p.b.pos[k + 1];
      if (base > 0) own_begin = p.b.crd.first_above(own_begin, own_end, base - 1);
      if (p.columns - base > width) {
        const int64_t beyond = p.b.crd.first_above(own_begin, own_end, base + width - 1);
        if (beyond < own_end) atomicMin(&set.next_column, static_cast<Counter>(p.b.crd[beyond]));
        own_end = beyond;
      }
    }
    for (unsigned left = __ballot_sync(all_lanes, own_begin < own_end); left != 0;
         left &= left - 1) {
      const int64_t b_begin = __shfl_sync(all_lanes, own_begin, lowest_bit(left));
      const int64_t b_end = __shfl_sync(all_lanes, own_end, lowest_bit(left));
      for (int64_t b_entry = b_begin + lane_id(); b_entry < b_end; b_entry += warp_size) {
        const auto place = static_cast<uint32_t>(p.b.crd[b_entry] - base);
        atomicOr(&set.words[place / 32], 1U << place % 32);
      }
    }
  }
}

/// Each thread counts and lists `thread_words` neighbouring words of the bitmap, and clears them.
__global__ void __launch_bounds__(spgemm_bitmap_threads)
    bitmap_rows_kernel(const __grid_constant__ SymbolicParams params, int thread_words) {
  extern __shared__ __align__(16) char bitmap_memory[];
  BitmapRow& set = *reinterpret_cast<BitmapRow*>(bitmap_memory);
  const SpgemmProblem& p = params.problem;
  const bool lists = params.counts == nullptr;
  uint32_t* own = set.words + thread_id() * thread_words;
  for (int word = 0; word < thread_words; ++word) own[word] = 0;

  for (Counter turn = blockIdx.x; turn < *params.num_long_rows; turn += gridDim.x) {
    const int64_t row = params.long_rows[turn];
    int64_t count = 0;
    for (int64_t base = 0; base < p.columns;) {
      if (thread_id() == 0) set.next_column = p.columns;
      __syncthreads();
      mark_window(p, row, base, spgemm_bitmap_threads * thread_words * 32, set);
      __syncthreads();
      const auto next = static_cast<int64_t>(set.next_column);
      int found = 0;
      for (int word = 0; word < thread_words; ++word) found += popcount(own[word]);
      const int before = block_exclusive_sum(found, set.warp_totals);
      if (thread_id() == spgemm_bitmap_threads - 1) set.total = before + found;
      int64_t entry = lists ? params.result.pos[row] + count + before : 0;
      for (int word = 0; found > 0 && word < thread_words; ++word) {
        const int64_t first = base + (thread_id() * thread_words + word) * 32;
        for (uint32_t bits = own[word]; lists && bits != 0; bits &= bits - 1) {
          params.result.crd.set(entry++, first + lowest_bit(bits));
        }
        own[word] = 0;
      }
      __syncthreads();
      count += set.total;
      base = next;
    }
    if (!lists && thread_id() == 0) params.counts[row] = count;
  }
}

void find_columns(const Operation& op, const SpgemmProblem& problem, int64_t* counts,
                  const BlockRows& result) {
  const int64_t rows = problem.a.count;
  if (rows == 0) return;
  const auto memory = op.scratch<int64_t>(rows + 1);
  const SymbolicParams params{problem, counts, result, memory.data() + 1,
                              reinterpret_cast<Counter*>(memory.data())};
  check(op.name(), cudaMemsetAsync(params.num_long_rows, 0, sizeof(Counter), op.stream()));
  const int64_t max_blocks = int64_t{256} * limits_of(op.device()).multiprocessors;
  launch(op, hashed_rows_kernel,
         {min(ceil_div<int64_t>(rows, spgemm_warps), max_blocks), spgemm_warps * warp_size,
          shared_size<HashedRow[spgemm_warps]>()},
         params);
  const int64_t wanted_words = problem.columns / (32 * spgemm_bitmap_threads) + 1;
  launch(op, bitmap_rows_kernel,
         {min(rows, max_blocks / 8), spgemm_bitmap_threads, shared_size<BitmapRow>()}, params,
         static_cast<int>(min<int64_t>(wanted_words | 1, spgemm_thread_words)));
}

}  // namespace

void count_columns(const Operation& op, const SpgemmProblem& problem, int64_t* counts) {
  find_columns(op, problem, counts, {});
}

void list_columns(const Operation& op, const SpgemmProblem& problem, const BlockRows& result) {
  find_columns(op, problem, nullptr, result);
}

}  // namespace plait::detail::sparse_ops::cuda
