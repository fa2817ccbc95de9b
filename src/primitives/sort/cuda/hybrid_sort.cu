// A hybrid of radix passes and ranking. The passes sort by the keys' leading bits alone, which
// leaves the rows in runs that agree on those. Each run is then ranked in shared memory.
//
// A sample of the rows tells how few passes leave runs that are short enough. It decides the speed
// alone: runs that prove too long are gathered, and get every pass.
#include "primitives/sort/cuda/hybrid_sort.hpp"

#include <cmath>

#include "primitives/select.hpp"
#include "primitives/sort/cuda/key_pieces.cuh"
#include "primitives/sort/cuda/short_runs.hpp"

namespace plait::detail::cuda {
namespace {

/// The fewest rows for which a saved pass pays for the wait for the sample.
constexpr int64_t min_rows = 1 << 17;
/// The mean length of a row's run at which ranking costs about as much as a pass, on an H100.
constexpr int max_mean_run = 128;
constexpr int max_samples = 4096;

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

/// Passes every row of a run that is too long to rank. It may pass rows of other runs too, which
/// are in order already and so keep their places.
struct InLongRun {
  KeyPieces keys;
  int tail_bits;
  int64_t rows;

  __host__ __device__ bool operator()(int64_t row) const {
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

SortReport hybrid_sort(const Operation& op, int64_t rows, std::vector<HeldColumn>& columns,
                       int kept, const std::vector<SortKey>& keys, bool keys_are_whole,
                       const std::vector<uint32_t>& limits) {
  const std::optional<Split> split = choose_split(op, rows, columns, keys);
  if (!split) {
    sort_columns(op, rows, columns, kept, keys);
    return {};
  }
  sort_columns(op, rows, columns, static_cast<int>(columns.size()), split->leading);
  std::vector<bool> moves(columns.size(), true);  // unless a column is constant within each run
  int later_bits = 0;
  for (auto key = keys.rbegin(); keys_are_whole && key != keys.rend(); later_bits += key++->bits)
    moves[key->column] = later_bits < split->tail_bits;
  const Findings found = sort_short_runs(op, rows, columns, keys, split->tail_bits, moves, limits);
  if (found.has_long_runs != 0) sort_long_runs(op, rows, columns, kept, keys, split->tail_bits);
  columns.resize(kept);
  return {found.has_ties == 0 && found.has_long_runs == 0,
          !limits.empty() && found.passes_limits == 0};
}

}  // namespace plait::detail::cuda
