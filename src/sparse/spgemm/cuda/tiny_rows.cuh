// SpGEMM for rows with so few terms that a warp would spend its time waiting for their indices. A
// thread owns such a row, and merges its rows of b in registers. The other rows go to a list.
#pragma once

#include "core/cuda/launch.cuh"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/spgemm/cuda/terms.cuh"

namespace plait::detail::sparse_ops::cuda {

/// The rows that are left to warps, in any order. Without `listed`, they are all `rows`.
struct LeftRows {
  int64_t rows;
  Counter* num_listed = nullptr;
  int64_t* listed = nullptr;

  __device__ int64_t count() const {
    return listed != nullptr ? static_cast<int64_t>(*num_listed) : rows;
  }
  __device__ int64_t operator[](int64_t i) const { return listed != nullptr ? listed[i] : i; }
};

/// A thread's place in each of the rows of b that its row of `a` names.
class RowCursors {
 public:
  static constexpr int ways = spgemm_merged_entries;
  static constexpr uint32_t done = ~0U;

  /// Goes to the start of a row, and returns whether it is tiny.
  __device__ __forceinline__ bool start(const SpgemmProblem& p, int64_t row) {
    const int64_t begin = p.a.pos[row];
    const int64_t length = p.a.pos[row + 1] - begin;
    if (length > ways) return false;
    int64_t terms = 0;
#pragma unroll
    for (int i = 0; i < ways; ++i) {
      const EntryRange run = i < length ? EntryRange::of(p, begin + i) : EntryRange{};
      entries[i] = static_cast<int>(run.begin);
      ends_[i] = static_cast<int>(run.end);
      terms += run.end - run.begin;
    }
#pragma unroll
    for (int i = 0; i < ways; ++i) load(p, i);
    return terms <= spgemm_merged_terms;
  }

  __device__ __forceinline__ uint32_t next_column() const {
    uint32_t least = done;
#pragma unroll
    for (const uint32_t column : columns) least = min(least, column);
    return least;
  }

  __device__ __forceinline__ void pass(const SpgemmProblem& p, uint32_t column) {
#pragma unroll
    for (int i = 0; i < ways; ++i) {
      if (columns[i] != column) continue;
      ++entries[i];
      load(p, i);
    }
  }

  /// The next entry of each row of b, and its column or `done`.
  int entries[ways];
  uint32_t columns[ways];

 private:
  __device__ __forceinline__ void load(const SpgemmProblem& p, int i) {
    columns[i] = entries[i] < ends_[i] ? low_half(p.b.crd, entries[i]) : done;
  }

  int ends_[ways];
};

/// Calls merge(problem, row, cursors) on each tiny row, and lists the others.
template <class Merge>
__global__ void __launch_bounds__(spgemm_block_threads)
    tiny_rows_kernel(const __grid_constant__ SpgemmProblem p, LeftRows left,
                     const __grid_constant__ Merge merge) {
  const int64_t row = global_thread();
  RowCursors cursors;
  const bool is_tiny = row < p.a.count && cursors.start(p, row);
  const bool is_left = row < p.a.count && !is_tiny;
  if (const unsigned lanes = __ballot_sync(all_lanes, is_left); lanes != 0) {
    Counter first = lane_id() == 0 ? atomicAdd(left.num_listed, Counter{1} * popcount(lanes)) : 0;
    first = __shfl_sync(all_lanes, first, 0);
    if (is_left) left.listed[first + popcount(lanes & lanes_below())] = row;
  }
  if (is_tiny) merge(p, row, cursors);
}

/// Merges the tiny rows, if the mean row is one, and returns the rest. `memory` then holds them.
template <class Merge>
LeftRows merge_tiny_rows(const Operation& op, const SpgemmProblem& p, const Merge& merge,
                         Scratch<int64_t>& memory) {
  const double entries = static_cast<double>(p.a.entries) / static_cast<double>(p.a.count);
  const double terms = entries * static_cast<double>(p.b.entries) / max<int64_t>(p.b.count, 1);
  if (entries > spgemm_merged_entries || terms > spgemm_merged_terms ||
      max(p.b.entries, p.columns) > INT32_MAX) {
    return {p.a.count};
  }
  memory = op.scratch<int64_t>(p.a.count + 1);
  const LeftRows left{p.a.count, reinterpret_cast<Counter*>(memory.data()), memory.data() + 1};
  check(op.name(), cudaMemsetAsync(left.num_listed, 0, sizeof(Counter), op.stream()));
  launch(op, tiny_rows_kernel<Merge>, grid_for(p.a.count, spgemm_block_threads), p, left, merge);
  return left;
}

/// Returns the blocks of a kernel whose warps take turns at the rows.
inline int64_t blocks_for(const Operation& op, const LeftRows& left) {
  const int64_t each = left.listed != nullptr ? 32 : 256;
  return min(ceil_div<int64_t>(left.rows, spgemm_warps),
             each * limits_of(op.device()).multiprocessors);
}

}  // namespace plait::detail::sparse_ops::cuda
