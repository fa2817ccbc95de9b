// How a team of GPU threads, which is a warp or a block, shares the terms of a row of a product.
//
// Each thread takes one entry of the row of `a`, and finds its run: the entries of b that it
// multiplies. The runs are laid end to end, and neighbouring threads then take neighbouring terms.
// So all threads have work, however short or uneven the rows of b are.
#pragma once

#include "primitives/cuda/warp.cuh"
#include "sparse/spgemm/cuda/hub_rows.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {

using Counter = unsigned long long;

template <int Threads>
__device__ __forceinline__ int team_rank() {
  return Threads == warp_size ? lane_id() : thread_id();
}

template <int Threads>
__device__ __forceinline__ void team_sync() {
  Threads == warp_size ? __syncwarp() : __syncthreads();
}

/// Returns the low half of an index, which tells a column's place among fewer than 2^32.
__device__ __forceinline__ uint32_t low_half(IndexArray indices, int64_t i) {
  return __ldg(static_cast<const uint32_t*>(indices.data) + (i << (indices.wide ? 1 : 0)));
}

/// Returns whether a row is left to the functions of hub_rows.hpp.
__device__ __forceinline__ bool is_hub(const SpgemmProblem& p, int64_t row) {
  return p.hubs != nullptr && p.a.pos[row + 1] - p.a.pos[row] > spgemm_hub_entries;
}

/// The entries [begin, end) of b.
struct EntryRange {
  int64_t begin = 0;
  int64_t end = 0;

  /// Returns the row of b that an entry of `a` multiplies.
  __device__ static EntryRange of(const SpgemmProblem& p, int64_t a_entry) {
    const int64_t k = p.a.crd[a_entry];
    return {p.b.pos[k], p.b.pos[k + 1]};
  }
};

/// A run that is not empty. Its terms have the numbers before `end`, from the last run's end on.
struct alignas(16) TermRun {
  int64_t end;
  /// A term's entry of b, less its number.
  int64_t shift;
};

/// The runs of up to `Threads` entries of `a`, in shared memory.
template <int Threads>
struct TermRuns {
  TermRun runs[Threads];
  int64_t warp_totals[Threads / warp_size];
  int64_t total;

  /// Lists each thread's range unless it is empty, and calls also(its place in the list). It
  /// returns the number of terms. The whole team must call it.
  template <class Also>
  __device__ __forceinline__ int64_t list(EntryRange own, const Also& also) {
    constexpr int term_bits = 48;  // one scan counts the terms and, above them, the runs
    const int64_t length = own.end - own.begin;
    const int64_t counts = length > 0 ? length + (int64_t{1} << term_bits) : 0;
    int64_t before = 0;
    if constexpr (Threads == warp_size) {
      before = warp_inclusive_sum(counts) - counts;
      __syncwarp();
    } else {
      before = block_exclusive_sum(counts, warp_totals);
    }
    const auto first = static_cast<int64_t>(before & low_bits(term_bits));
    if (length > 0) {
      const auto place = static_cast<int>(before >> term_bits);
      runs[place] = {first + length, own.begin - first};
      also(place);
    }
    if (team_rank<Threads>() == Threads - 1) total = first + length;
    team_sync<Threads>();
    return total;
  }
};

/// One thread's way through the runs, by ascending terms.
struct TermCursor {
  const TermRun* runs;
  int place = -1;
  TermRun run{0, 0};

  /// Moves to a term, and returns its entry of b.
  __device__ __forceinline__ int64_t seek(int64_t term) {
#pragma unroll 1
    while (term >= run.end) run = runs[++place];
    return term + run.shift;
  }
};

/// The low halves of the columns of a thread's next few terms. Past the last term they repeat it.
template <int Threads>
struct TermColumns {
  uint32_t of[spgemm_thread_terms];

  __device__ __forceinline__ TermColumns(IndexArray b_crd, TermCursor& cursor, int64_t first,
                                         int64_t total) {
#pragma unroll
    for (int i = 0; i < spgemm_thread_terms; ++i) {
      const int64_t term = first + i * Threads + team_rank<Threads>();
      of[i] = low_half(b_crd, cursor.seek(min(term, total - 1)));
    }
  }
};

}  // namespace plait::detail::sparse_ops::cuda
