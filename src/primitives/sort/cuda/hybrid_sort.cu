// A hybrid of radix passes and ranking. The passes sort by the keys' leading bits alone, which
// leaves the rows in runs that agree on those. Each row then finds its place in its run by counting
// the rows that come before it, and that also shows whether any two tie.
//
// A sample of the rows tells how few passes leave runs that are short enough. It decides the speed
// alone: runs that prove too long are gathered, and get every pass.
#include "primitives/sort/cuda/hybrid_sort.hpp"

#include <cmath>

#include "primitives/select.hpp"

namespace plait::detail::cuda {
namespace {

/// The fewest rows for which a saved pass pays for the wait for the sample.
constexpr int64_t min_rows = 1 << 17;
/// The mean length of a row's run at which ranking costs about as much as a pass, on an H100.
constexpr int max_mean_run = 128;
/// The longest run that is ranked.
constexpr int max_run = 1024;
/// The most bits after the leading ones. The difference of two such tails fits an int.
constexpr int max_tail_bits = 30;
constexpr int max_samples = 4096;

/// The bits of a key that lie in one unit of its column.
struct KeyPiece {
  const uint32_t* units;
  int stride;
  int shift;
  int bits;
  /// The bits of all later pieces.
  int later_bits;

  __device__ uint32_t operator[](int64_t row) const { return units[row * stride]; }
  /// How many of its bits are among the keys' last `tail_bits`.
  __device__ int in_tail(int tail_bits) const { return clamp(tail_bits - later_bits, 0, bits); }
  /// The mask of its other bits.
  __device__ uint32_t leading(int tail_bits) const {
    return (low_bits(bits) ^ low_bits(in_tail(tail_bits))) << shift;
  }
};

/// A table's keys in pieces, the least significant first.
struct KeyPieces {
  static constexpr int max_keys = 8;

  int count = 0;
  KeyPiece of[2 * max_keys] = {};

  KeyPieces(const std::vector<HeldColumn>& columns, const std::vector<SortKey>& keys) {
    int later_bits = 0;
    for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
      const Column& column = columns[key->column];
      const int end = key->shift + key->bits;
      for (int shift = key->shift; shift < end; shift += of[count++].bits) {
        const int bits = (shift < 32 ? min(end, 32) : end) - shift;
        of[count] = {static_cast<const uint32_t*>(column.data) + shift / 32, column.stride,
                     shift % 32, bits, later_bits};
        later_bits += bits;
      }
    }
  }
};

/// The part of the keys that some passes sort by, and the number of bits that are left.
struct Split {
  std::vector<SortKey> leading;
  int tail_bits = 0;

  Split(const std::vector<SortKey>& keys, int passes) {
    for (const SortKey& key : keys) {
      const int bits = min(key.bits, passes * RadixPass::digit_bits);
      if (bits > 0) leading.push_back({key.column, key.shift + key.bits - bits, bits});
      passes -= ceil_div(bits, RadixPass::digit_bits);
      tail_bits += key.bits - bits;
    }
  }
};

/// The finalizer of SplitMix64.
__device__ __forceinline__ uint64_t mixed(uint64_t x) {
  x = (x + 1) * 0x9E3779B97F4A7C15U;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27) * 0x94D049BB133111EBU;
  return x ^ x >> 31;
}

struct SampleParams {
  static constexpr int threads = 1024;

  KeyPieces keys;
  int64_t rows;
  int samples;
  int* repeats;
  /// No more splits have a tail that is short enough.
  int tail_bits[max_tail_bits];
};

/// A block owns one split. It counts the sampled rows whose leading bits it has seen before, with a
/// hash table.
__global__ void __launch_bounds__(SampleParams::threads)
    count_repeats_kernel(const __grid_constant__ SampleParams p) {
  constexpr int threads = SampleParams::threads;
  constexpr int slots = 2 * max_samples;
  __shared__ uint32_t seen[slots];
  uint64_t hashes[max_samples / threads] = {};
  for (int k = 0; k < p.keys.count; ++k) {
    const uint32_t leading = p.keys.of[k].leading(p.tail_bits[blockIdx.x]);
    if (leading == 0) continue;
#pragma unroll
    for (int i = 0; i < max_samples / threads; ++i) {
      const uint64_t row = __umul64hi(mixed(i * threads + thread_id()), p.rows);
      hashes[i] = mixed(hashes[i] ^ (p.keys.of[k][row] & leading));
    }
  }
  for (int slot = thread_id(); slot < slots; slot += threads) seen[slot] = 0;
  __syncthreads();
  int repeats = 0;
#pragma unroll
  for (int i = 0; i < max_samples / threads; ++i) {
    const uint64_t hash = hashes[i];
    const uint32_t mark = static_cast<uint32_t>(hash) | 1;
    uint32_t held = 0;
    for (uint32_t slot = hash >> 32; i * threads + thread_id() < p.samples; ++slot) {
      held = atomicCAS(seen + slot % slots, 0, mark);
      if (held == 0 || held == mark) break;
    }
    repeats += __syncthreads_count(held == mark);
  }
  if (thread_id() == 0) p.repeats[blockIdx.x] = repeats;
}

/// Returns the split of the fewest passes whose runs are short, if there is one. Among s random
/// rows of n, about s² L / 2n share a run with an earlier one, where L is the mean of their runs.
std::optional<Split> choose_split(const Operation& op, int64_t rows,
                                  const std::vector<HeldColumn>& columns,
                                  const std::vector<SortKey>& keys) {
  if (rows < min_rows || keys.size() > KeyPieces::max_keys) return std::nullopt;
  std::vector<Split> splits;
  for (int passes = 1; Split(keys, passes).tail_bits > 0; ++passes) {
    Split split(keys, passes);
    const bool can_be_short = rows >> min(passes * RadixPass::digit_bits, 63) <= max_mean_run;
    if (can_be_short && split.tail_bits <= max_tail_bits) splits.push_back(std::move(split));
  }
  if (splits.empty()) return std::nullopt;

  expect_waitable(op.name(), op.stream());
  const HostFlag repeats(op);
  const int samples = min(static_cast<int>(2 * std::sqrt(rows)), max_samples);
  SampleParams params{{columns, keys}, rows, samples, repeats.data(), {}};
  for (size_t i = 0; i < splits.size(); ++i) params.tail_bits[i] = splits[i].tail_bits;
  launch(op, count_repeats_kernel, {std::ssize(splits), SampleParams::threads}, params);
  synchronize(op.name(), op.stream());
  for (size_t i = 0; i < splits.size(); ++i) {
    if (2 * rows * params.repeats[i] <= int64_t{samples} * samples * max_mean_run) return splits[i];
  }
  return std::nullopt;
}

/// A block's rows, in shared memory. The block owns the runs that begin in the first `stride` rows.
struct RunWindow {
  static constexpr int threads = 512;
  static constexpr int items = 16;
  static constexpr int size = threads * items;
  static constexpr int stride = size - max_run;
  static constexpr int num_words = size / warp_size;
  static constexpr uint16_t vacant = 0xFFFF;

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
  /// The row that is to move to each place.
  uint16_t sources[size];
};

/// What ranking found. Both are in mapped host memory.
struct Findings {
  int has_ties;
  int has_long_runs;
};

struct RunParams {
  KeyPieces keys;
  int tail_bits;
  int64_t rows;
  Findings* findings;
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
    window.sources[place] = RunWindow::vacant;
  }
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

/// Fills `sources`. Unless it `BreaksTies`, rows that tie take one place, and leave others vacant.
template <bool BreaksTies>
__device__ __forceinline__ void rank_runs(RunWindow& window, Findings* findings) {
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
    window.sources[rank] = place;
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
    window.tails[i * RunWindow::threads + thread_id()] = old[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < RunWindow::items; ++i) {
    const int place = i * RunWindow::threads + thread_id();
    const Unit moved = window.tails[window.sources[place]];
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
  bool is_vacant = false;
#pragma unroll
  for (int i = 0; i < RunWindow::items; ++i)
    is_vacant |= window.sources[i * RunWindow::threads + thread_id()] == RunWindow::vacant;
  if (__syncthreads_or(is_vacant) != 0) {
    if (thread_id() == 0) p.findings->has_ties = 1;
    rank_runs<true>(window, p.findings);
    __syncthreads();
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

Findings sort_short_runs(const Operation& op, int64_t rows, const std::vector<HeldColumn>& columns,
                         const std::vector<SortKey>& keys, int tail_bits,
                         const std::vector<bool>& moves) {
  const HostFlag memory(op);
  RunParams params{{columns, keys}, tail_bits, rows, new (memory.data()) Findings{}, 0, {}};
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

/// Passes every row of a run that is too long to rank. It may pass rows of other runs too, which
/// are in order already and so keep their places.
struct InLongRun {
  KeyPieces keys;
  int tail_bits;
  int64_t rows;

  __device__ bool operator()(int64_t row) const {
    uint32_t below = 0;
    uint32_t above = 0;
    for (int k = 0; k < keys.count; ++k) {
      const KeyPiece& piece = keys.of[k];
      const uint32_t leading = piece.leading(tail_bits);
      below |= (piece[row] ^ piece[max<int64_t>(row - max_run / 2, 0)]) & leading;
      above |= (piece[row] ^ piece[min(row + max_run / 2, rows - 1)]) & leading;
    }
    return below == 0 || above == 0;
  }
};

void sort_long_runs(const Operation& op, int64_t rows, const std::vector<HeldColumn>& columns,
                    int kept, const std::vector<SortKey>& keys, int tail_bits) {
  const Selection chosen = select(op, rows, InLongRun{{columns, keys}, tail_bits, rows});
  std::vector<HeldColumn> gathered;
  for (const HeldColumn& column : columns) {
    const Column from = column;
    void* to = gathered.emplace_back(op, column.dtype, chosen.count).mutable_data();
    for_each_selected(
        op, chosen, PLAIT_LAMBDA(int64_t rank, int64_t row) { from.copy(row, to, rank); });
  }
  sort_columns(op, chosen.count, gathered, kept, keys);
  for (int c = 0; c < kept; ++c) {
    const Column from = gathered[c];
    void* to = columns[c].mutable_data();
    for_each_selected(
        op, chosen, PLAIT_LAMBDA(int64_t rank, int64_t row) { from.copy(rank, to, row); });
  }
}

}  // namespace

bool hybrid_sort(const Operation& op, int64_t rows, std::vector<HeldColumn>& columns, int kept,
                 const std::vector<SortKey>& keys, bool keys_are_whole) {
  const std::optional<Split> split = choose_split(op, rows, columns, keys);
  if (!split) {
    sort_columns(op, rows, columns, kept, keys);
    return true;
  }
  sort_columns(op, rows, columns, static_cast<int>(columns.size()), split->leading);
  std::vector<bool> moves(columns.size(), true);  // unless a column is constant within each run
  int later_bits = 0;
  for (auto key = keys.rbegin(); keys_are_whole && key != keys.rend(); later_bits += key++->bits)
    moves[key->column] = later_bits < split->tail_bits;
  const Findings found = sort_short_runs(op, rows, columns, keys, split->tail_bits, moves);
  if (found.has_long_runs != 0) sort_long_runs(op, rows, columns, kept, keys, split->tail_bits);
  columns.resize(kept);
  return found.has_ties != 0 || found.has_long_runs != 0;
}

}  // namespace plait::detail::cuda
