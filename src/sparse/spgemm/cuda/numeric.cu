// The numeric phase of SpGEMM on the GPU, which needs no floating-point atomics.
//
// A warp owns a short row of the result. A longer row is cut into pieces, and a block owns a piece.
// The team holds those columns and their sums in shared memory. Its threads load their terms and
// find the terms' sums all at once. They then add them one run at a time, since the terms of a run
// have different columns.
//
// With a mask, a run may be far longer than the piece. The piece's columns then stand for its
// terms, and each is searched for in the run.
#include "core/cuda/launch.cuh"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/semirings.hpp"
#include "sparse/spgemm/cuda/tiny_rows.cuh"

namespace plait::detail::sparse_ops::cuda {
namespace {

/// The arithmetic of a product in a semiring.
template <class SemiringOps, bool Masked>
struct SemiringTerms {
  using Value = typename SemiringOps::Value;
  static constexpr bool is_masked = Masked;
  TypedProduct<SemiringOps> product;

  __device__ Value zero() const { return product.ops.zero(); }
  __device__ Value a(int64_t entry) const { return product.a_data()[entry]; }
  __device__ Value b(int64_t entry) const { return product.b_data()[entry]; }
  __device__ Value step(Value sum, Value a, Value b) const { return product.ops.step(sum, a, b); }
  __device__ void store(int64_t entry, Value sum) const {
    product.c_data()[entry] = product.fresh(sum);
  }
};

/// The arithmetic that only notes whether an entry has a term.
struct ReachedTerms {
  using Value = uint32_t;
  static constexpr bool is_masked = true;
  uint8_t* reached;

  __device__ Value zero() const { return 0; }
  __device__ Value a(int64_t) const { return 1; }
  __device__ Value b(int64_t) const { return 1; }
  __device__ Value step(Value, Value, Value) const { return 1; }
  __device__ void store(int64_t entry, Value sum) const { reached[entry] = sum; }
};

/// Sums a tiny row of a product without a mask.
template <class Terms>
struct MergeSums {
  Terms terms;
  IndexArray pos;

  __device__ void operator()(const SpgemmProblem& p, int64_t row, RowCursors& cursors) const {
    using Value = typename Terms::Value;
    constexpr int ways = RowCursors::ways;
    Value a[ways];
#pragma unroll
    for (int i = 0; i < ways; ++i)
      a[i] = cursors.columns[i] != RowCursors::done ? terms.a(p.a.pos[row] + i) : terms.zero();
    int64_t entry = pos[row];
    for (uint32_t column; (column = cursors.next_column()) != RowCursors::done; ++entry) {
      Value b[ways];
#pragma unroll
      for (int i = 0; i < ways; ++i)
        b[i] = cursors.columns[i] == column ? terms.b(cursors.entries[i]) : terms.zero();
      Value sum = terms.zero();
#pragma unroll
      for (int i = 0; i < ways; ++i)
        sum = cursors.columns[i] == column ? terms.step(sum, a[i], b[i]) : sum;
      cursors.pass(p, column);
      terms.store(entry, sum);
    }
  }
};

/// The entries [begin, end) of the result, which lie in one row.
struct Piece {
  int64_t row;
  int64_t begin;
  int64_t end;
};

struct NumericParams {
  SpgemmProblem problem;
  BlockRows result;
  /// The pieces of the long rows, in any order.
  Piece* pieces;
  /// The number of those pieces, and of those that a block has taken.
  Counter* num_pieces;
  Counter* num_taken;
};

/// Returns an entry's place in shared memory. A gap after every 32 spreads the steps of a binary
/// search over the banks.
PLAIT_INLINE constexpr int padded(int entry) { return entry + (entry >> 5); }

/// A team's shared memory, for up to `Entries` entries. That is a power of two.
template <class Value, int Threads, int Entries>
struct PieceSums {
  TermRuns<Threads> terms;
  Value factors[Threads];
  Value sums[padded(Entries)];
  /// Each entry's column less the first one's.
  uint32_t keys[padded(Entries)];
  Counter turn;
};

/// The runs that are searched, among those of the entries of `a` from `a_first` on. They are listed
/// with negative entries of b, which tell the thread that listed the run and a place in the piece.
template <int Entries>
struct SearchedRuns {
  const NumericParams& params;
  int64_t a_first;
  int64_t piece_begin;

  __device__ static EntryRange listed(int thread, int count) {
    return {-(thread + 1) * Entries, -(thread + 1) * Entries + count};
  }

  /// Returns the entry of b that a listed one stands for, or -1 if b lacks it.
  __device__ __forceinline__ int64_t find(int entry) const {
    const IndexArray b_crd = params.problem.b.crd;
    const EntryRange run = EntryRange::of(params.problem, a_first + (-entry - 1) / Entries);
    const int64_t column = params.result.crd[piece_begin + (entry & (Entries - 1))];
    const int64_t found = b_crd.first_above(run.begin, run.end, column - 1);
    return found < run.end && b_crd[found] == column ? found : -1;
  }
};

/// Adds the `total` terms that are listed in `own` to its 2^bits sums.
template <class Terms, class Value, int Threads, int Entries>
__device__ __forceinline__ void add_terms(const SearchedRuns<Entries>& searched, const Terms& terms,
                                          int64_t total, uint32_t base, int bits,
                                          PieceSums<Value, Threads, Entries>& own) {
  constexpr int each = spgemm_thread_terms;
  const IndexArray b_crd = searched.params.problem.b.crd;
  TermCursor cursor{own.terms.runs};
  int turn = 0;
  for (int64_t first = 0; first < total; first += each * Threads) {
    uint32_t keys[each];
    Value values[each];
    int runs[each];
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int64_t term = first + i * Threads + team_rank<Threads>();
      int64_t entry = cursor.seek(min(term, total - 1));
      runs[i] = term < total ? cursor.place : -1;
      if (Terms::is_masked && entry < 0) {
        if (term < total) entry = searched.find(static_cast<int>(entry));
        if (entry < 0) runs[i] = -1;
        entry = max<int64_t>(entry, 0);
      }
      keys[i] = low_half(b_crd, entry);
      values[i] = terms.b(entry);
    }
    int places[each] = {};
#pragma unroll
    for (uint32_t& key : keys) key -= base;
#pragma unroll 1
    for (int step = 1 << bits >> 1; step > 0; step >>= 1) {
#pragma unroll
      for (int i = 0; i < each; ++i) {
        const int next = places[i] + padded(step);
        if (own.keys[next] <= keys[i]) places[i] = next;
      }
    }
#pragma unroll
    for (int i = 0; i < each; ++i) {
      if (first + i * Threads >= total) break;
      const int run = own.keys[places[i]] == keys[i] ? runs[i] : -1;
      const Value factor = own.factors[max(run, 0)];
      const int64_t stop = min(first + (i + 1) * Threads, total);
#pragma unroll 1
      for (int64_t end = 0; end < stop; ++turn) {
        end = own.terms.runs[turn].end;
        if (run == turn) own.sums[places[i]] = terms.step(own.sums[places[i]], factor, values[i]);
        if (end > stop) break;
        team_sync<Threads>();
      }
    }
  }
}

/// Sums a piece whose columns span less than 2^32 - 1.
template <class Terms, class Value, int Threads, int Entries>
__device__ __forceinline__ void sum_narrow_piece(const NumericParams& params, const Terms& terms,
                                                 const Piece& piece,
                                                 PieceSums<Value, Threads, Entries>& own) {
  const SpgemmProblem& p = params.problem;
  const BlockRows& result = params.result;
  const auto count = static_cast<int>(piece.end - piece.begin);
  const int bits = bit_length(count - 1);
  const uint32_t base = low_half(result.crd, piece.begin);
  for (int i = team_rank<Threads>(); i < 1 << bits; i += Threads) {
    own.keys[padded(i)] = i < count ? low_half(result.crd, piece.begin + i) - base : ~0U;
    own.sums[padded(i)] = terms.zero();
  }
  const bool has_terms_before = Terms::is_masked || piece.begin > result.pos[piece.row];
  const bool has_terms_after = Terms::is_masked || piece.end < result.pos[piece.row + 1];
  const int64_t a_end = p.a.pos[piece.row + 1];
  for (int64_t a_first = p.a.pos[piece.row]; a_first < a_end; a_first += Threads) {
    EntryRange range;
    Value factor = terms.zero();
    if (const int64_t entry = a_first + team_rank<Threads>(); entry < a_end) {
      factor = terms.a(entry);
      range = EntryRange::of(p, entry);
      if (has_terms_before) {
        range.begin = p.b.crd.first_above(range.begin, range.end, result.crd[piece.begin] - 1);
      }
      if (has_terms_after) {
        range.end = p.b.crd.first_above(range.begin, range.end, result.crd[piece.end - 1]);
      }
      if (Terms::is_masked && range.end - range.begin > spgemm_searched_ratio * count)
        range = SearchedRuns<Entries>::listed(team_rank<Threads>(), count);
    }
    const int64_t total = own.terms.list(range, [&](int run) { own.factors[run] = factor; });
    add_terms(SearchedRuns<Entries>{params, a_first, piece.begin}, terms, total, base, bits, own);
  }
  for (int i = team_rank<Threads>(); i < count; i += Threads) {
    terms.store(piece.begin + i, own.sums[padded(i)]);
  }
}

/// Sums a piece, in parts whose columns are close enough for 32-bit keys.
template <class Terms, class Sums>
__device__ __forceinline__ void sum_piece(const NumericParams& params, const Terms& terms,
                                          const Piece& piece, Sums& own) {
  constexpr int64_t span = UINT32_MAX;
  const IndexArray crd = params.result.crd;
  for (int64_t begin = piece.begin, end = piece.end; begin < piece.end; begin = end) {
    if (params.problem.columns > span) {
      const int64_t base = crd[begin];
      end = partition_point(begin, piece.end, [&](int64_t i) { return crd[i] - base < span; });
    }
    sum_narrow_piece(params, terms, {piece.row, begin, end}, own);
  }
}

template <class Terms>
using WarpSums = PieceSums<typename Terms::Value, warp_size, spgemm_warp_entries>;
template <class Terms>
using BlockSums = PieceSums<typename Terms::Value, spgemm_block_threads, spgemm_block_entries>;

/// A warp sums a short row, or cuts a longer one into pieces.
template <class Terms>
__device__ __forceinline__ void take_row(const NumericParams& params, const Terms& terms,
                                         int64_t row, WarpSums<Terms>& own) {
  if (is_hub(params.problem, row)) return;
  const int64_t begin = params.result.pos[row];
  const int64_t end = params.result.pos[row + 1];
  if (end - begin <= spgemm_warp_entries) return sum_piece(params, terms, {row, begin, end}, own);
  const auto count = ceil_div<int64_t>(end - begin, spgemm_block_entries);
  Counter first = lane_id() == 0 ? atomicAdd(params.num_pieces, static_cast<Counter>(count)) : 0;
  first = __shfl_sync(all_lanes, first, 0);
  for (int64_t i = lane_id(); i < count; i += warp_size) {
    const int64_t start = begin + i * spgemm_block_entries;
    params.pieces[first + i] = {row, start, min(start + spgemm_block_entries, end)};
  }
}

template <class Terms>
__global__ void __launch_bounds__(spgemm_warps* warp_size)
    short_rows_kernel(const __grid_constant__ NumericParams params,
                      const __grid_constant__ Terms terms, const __grid_constant__ LeftRows left) {
  extern __shared__ __align__(16) char sum_memory[];
  auto& own = reinterpret_cast<WarpSums<Terms>*>(sum_memory)[warp_id()];
  const int64_t stride = int64_t{gridDim.x} * spgemm_warps;
  for (int64_t turn = int64_t{blockIdx.x} * spgemm_warps + warp_id(); turn < left.count();
       turn += stride) {
    take_row(params, terms, left[turn], own);
    __syncwarp();
  }
}

template <class Terms>
__global__ void __launch_bounds__(spgemm_block_threads)
    pieces_kernel(const __grid_constant__ NumericParams params,
                  const __grid_constant__ Terms terms) {
  extern __shared__ __align__(16) char sum_memory[];
  auto& own = *reinterpret_cast<BlockSums<Terms>*>(sum_memory);
  for (;;) {
    if (thread_id() == 0) own.turn = atomicAdd(params.num_taken, Counter{1});
    __syncthreads();
    const Counter turn = own.turn;
    if (turn >= *params.num_pieces) return;
    const Piece piece = params.pieces[turn];
    sum_piece(params, terms, piece, own);
    __syncthreads();
  }
}

template <class Terms>
void sum_rows(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
              const Terms& terms) {
  if (result.entries == 0) return;
  const int64_t max_pieces = min(result.count, result.entries / spgemm_warp_entries) +
                             result.entries / spgemm_block_entries;
  const auto memory = op.scratch<Piece>(max_pieces + 1);  // the first holds the counters
  auto* counters = reinterpret_cast<Counter*>(memory.data());
  const NumericParams params{problem, result, memory.data() + 1, counters, counters + 1};
  check(op.name(), cudaMemsetAsync(counters, 0, 2 * sizeof(Counter), op.stream()));
  Scratch<int64_t> list;
  LeftRows left{result.count};
  if constexpr (!Terms::is_masked)
    left = merge_tiny_rows(op, problem, MergeSums<Terms>{terms, result.pos}, list);
  launch(op, short_rows_kernel<Terms>,
         {blocks_for(op, left), spgemm_warps * warp_size,
          shared_size<WarpSums<Terms>[spgemm_warps]>()},
         params, terms, left);
  if (max_pieces == 0) return;
  launch(op, pieces_kernel<Terms>,
         {min<int64_t>(max_pieces, 8 * limits_of(op.device()).multiprocessors),
          spgemm_block_threads, shared_size<BlockSums<Terms>>()},
         params, terms);
}

}  // namespace

void mark_reached(const Operation& op, const SpgemmProblem& problem, const BlockRows& mask,
                  uint8_t* reached) {
  sum_rows(op, problem, mask, ReachedTerms{reached});
  if (problem.hubs != nullptr) mark_reached_by_hubs(op, problem, mask, reached);
}

void sum_terms(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
               bool masked, const Product& product) {
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    if (masked) return sum_rows(op, problem, result, SemiringTerms<SemiringOps, true>{typed});
    sum_rows(op, problem, result, SemiringTerms<SemiringOps, false>{typed});
  });
  if (problem.hubs != nullptr) sum_hub_terms(op, problem, result, product);
}

}  // namespace plait::detail::sparse_ops::cuda
