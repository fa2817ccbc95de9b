// A block owns a window of rows, and a thread some of them. Each row finds its place in its run by
// counting the rows that come before it, which also shows whether any two tie.
#include "primitives/sort/cuda/short_runs.hpp"

#include "primitives/cuda/loops.cuh"
#include "primitives/cuda/warp.cuh"
#include "primitives/sort/cuda/key_pieces.cuh"

namespace plait::detail::cuda {
namespace {

/// A block's rows, in shared memory. The block owns the runs that begin in the first `stride` rows.
struct RunWindow {
  static constexpr int threads = 512;
  static constexpr int items = 16;
  static constexpr int size = threads * items;
  static constexpr int stride = size - max_run;
  static constexpr int num_words = size / warp_size;

  /// Which of 32 rows begin a run, and the nearest such rows before and after these. Those are
  /// -1 and 2 * size if they are too far away to bound a run that is ranked.
  struct alignas(8) Word {
    uint32_t heads;
    int16_t before;
    int16_t after;
  };

  Word words[num_words];
  /// Each row's tail, and later each column in turn.
  uint32_t tails[size];
  /// The place that each row is to move to.
  uint16_t ranks[size];
  /// The sum of the places less that of the ranks, which is 0 unless rows share a rank.
  int shortfall;
};

struct RunParams {
  KeyPieces keys;
  int tail_bits;
  int64_t rows;
  Findings* findings;
  /// The largest unit of each piece of the keys that is within its limit.
  uint32_t largest[2 * KeyPieces::max_keys];
  int num_payloads;
  /// Each is moved within `to`.
  RadixPass::Payload payloads[RadixPass::max_payloads];
};

/// Fills `tails` and `heads`, for the `left` rows from `first` on. Each later place is a run. A
/// warp owns consecutive rows.
__device__ __forceinline__ void read_window(const RunParams& p, int64_t first, int left,
                                            RunWindow& window) {
  constexpr int items = RunWindow::items;
  const int begin = warp_id() * items * warp_size;
  const int own = begin + lane_id();
  uint32_t differs = first + own == 0 ? 1 : 0;
  for (int k = 0; k < p.keys.count; ++k) {
    const KeyPiece piece = p.keys.of[k];
    const uint32_t* from = piece.units + first * piece.stride;
    uint32_t units[items];
#pragma unroll
    for (int i = 0; i < items; ++i)
      units[i] = from[min(own + i * warp_size, left - 1) * piece.stride];
    uint32_t largest = 0;
#pragma unroll
    for (const uint32_t unit : units) largest = max(largest, unit);
    if (largest > p.largest[k]) p.findings->passes_limits = 1;
    uint32_t last = piece[max<int64_t>(first + min(begin, left) - 1, 0)];
    if (const uint32_t leading = piece.leading(p.tail_bits); leading != 0) {
#pragma unroll
      for (int i = 0; i < items; last = units[i++]) {
        const uint32_t offered = lane_id() == warp_size - 1 ? last : units[i];
        const uint32_t previous = __shfl_sync(all_lanes, offered, lane_id() + warp_size - 1);
        if (((previous ^ units[i]) & leading) != 0) differs |= 1U << i;
      }
    }
    if (const uint32_t mask = (1U << piece.in_tail(p.tail_bits)) - 1; mask != 0) {
#pragma unroll
      for (int i = 0; i < items; ++i) {
        uint32_t& tail = window.tails[own + i * warp_size];
        tail = (k > 0 ? tail : 0) | (units[i] >> piece.shift & mask) << piece.later_bits;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < items; ++i) {
    const int place = own + i * warp_size;
    const unsigned heads = __ballot_sync(all_lanes, (differs >> i & 1) != 0 || place >= left);
    if (lane_id() == 0) window.words[place / warp_size].heads = heads;
  }
  if (thread_id() == 0) window.shortfall = 0;
}

/// Fills `before` and `after`. A thread owns a word.
__device__ __forceinline__ void link_words(RunWindow& window) {
  constexpr int reach = max_run / warp_size;
  const int own = thread_id();
  if (own >= RunWindow::num_words) return;
  int before = -1;
  for (int word = own - 1; before < 0 && word >= max(own - reach, 0); --word) {
    const uint32_t heads = window.words[word].heads;
    if (heads != 0) before = word * warp_size + bit_length(heads) - 1;
  }
  int after = 2 * RunWindow::size;
  for (int word = own + 1; word <= min(own + reach, RunWindow::num_words - 1); ++word) {
    const uint32_t heads = window.words[word].heads;
    if (heads == 0) continue;
    after = word * warp_size + lowest_bit(heads);
    break;
  }
  window.words[own].before = static_cast<int16_t>(before);
  window.words[own].after = static_cast<int16_t>(after);
}

/// Fills `ranks`. Unless it `BreaksTies`, rows that tie share the lowest, and it sums `shortfall`.
template <bool BreaksTies>
__device__ __forceinline__ void rank_runs(RunWindow& window, Findings* findings) {
  int shortfall = 0;
#pragma unroll 1
  for (int place = thread_id(); place < RunWindow::size; place += RunWindow::threads) {
    const RunWindow::Word word = window.words[place / warp_size];
    const uint32_t earlier = word.heads & (2 * lanes_below() + 1);
    const uint32_t later = word.heads ^ earlier;
    const int base = place - lane_id();
    const int begin = earlier != 0 ? base + bit_length(earlier) - 1 : word.before;
    const int end = later != 0 ? base + lowest_bit(later) : word.after;
    int rank = place;
    if (begin >= 0 && begin < RunWindow::stride && end - begin > 1) {
      if (end - begin <= max_run) {
        const uint32_t own = window.tails[place];
        rank = begin;
#pragma unroll 4
        for (int other = begin; other < end; ++other) {
          const uint32_t limit = BreaksTies && other < place ? own + 1 : own;
          rank += static_cast<int>((window.tails[other] - limit) >> 31);
        }
      } else if (place == begin) {
        findings->has_long_runs = 1;
      }
    }
    window.ranks[place] = rank;
    shortfall += place - rank;
  }
  if constexpr (!BreaksTies) {
    shortfall = __reduce_add_sync(all_lanes, shortfall);
    if (lane_id() == 0) atomicAdd(&window.shortfall, shortfall);
  }
}

/// Moves one unit of each row. It writes only what changes, and so only to the block's own runs.
template <class Unit>
__device__ __forceinline__ void move_units(RunWindow& window, Unit* units, int stride, int left) {
  Unit old[RunWindow::items];
#pragma unroll
  for (int i = 0; i < RunWindow::items; ++i)
    old[i] = units[min(i * RunWindow::threads + thread_id(), left - 1) * stride];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < RunWindow::items; ++i)
    window.tails[window.ranks[i * RunWindow::threads + thread_id()]] = old[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < RunWindow::items; ++i) {
    const int place = i * RunWindow::threads + thread_id();
    const Unit moved = window.tails[place];
    if (moved != old[i]) units[place * stride] = moved;
  }
}

/// Sorts the short runs in place. Of a run that it does not own, a block uses only the leading
/// bits, which are the same however far the owner has come.
__global__ void __launch_bounds__(RunWindow::threads, 3)
    rank_runs_kernel(const __grid_constant__ RunParams p) {
  extern __shared__ __align__(16) char window_memory[];
  auto& window = *reinterpret_cast<RunWindow*>(window_memory);
  const int64_t first = int64_t{blockIdx.x} * RunWindow::stride;
  const auto left = static_cast<int>(min<int64_t>(p.rows - first, RunWindow::size));
  read_window(p, first, left, window);
  __syncthreads();
  link_words(window);
  __syncthreads();
  rank_runs<false>(window, p.findings);
  __syncthreads();
  if (window.shortfall != 0) {
    if (thread_id() == 0) p.findings->has_ties = 1;
    rank_runs<true>(window, p.findings);
  }
  for (int l = 0; l < p.num_payloads; ++l) {
    const RadixPass::Payload& payload = p.payloads[l];
    if (payload.half) {
      move_units(window, static_cast<uint16_t*>(payload.to) + first, 1, left);
    } else {
      move_units(window, static_cast<uint32_t*>(payload.to) + first * payload.to_stride,
                 payload.to_stride, left);
    }
  }
}

}  // namespace

Findings sort_short_runs(const Operation& op, int64_t rows, const std::vector<HeldColumn>& columns,
                         const std::vector<SortKey>& keys, int tail_bits,
                         const std::vector<bool>& moves, const std::vector<uint32_t>& limits) {
  const HostFlag memory(op);
  RunParams params{{columns, keys}, tail_bits, rows, new (memory.data()) Findings{}, {}, 0, {}};
  for (int k = 0; k < params.keys.count; ++k) {
    params.largest[k] = limits.empty() ? UINT32_MAX : limits[limits.size() - 1 - k] - 1;
  }
  for (size_t c = 0; c < columns.size(); ++c) {
    const HeldColumn& column = columns[c];
    for (int unit = 0; moves[c] && unit < column.units(); ++unit) {
      params.payloads[params.num_payloads++] = {
          nullptr, static_cast<uint32_t*>(column.mutable_data()) + unit, 0,
          static_cast<uint8_t>(column.stride), column.size == 2};
    }
  }
  launch(op, rank_runs_kernel,
         {ceil_div<int64_t>(rows, RunWindow::stride), RunWindow::threads, shared_size<RunWindow>()},
         params);
  synchronize(op.name(), op.stream());
  return *params.findings;
}

}  // namespace plait::detail::cuda
