// The building blocks of a stable radix partition of columns, which the column sort and the
// conversion from CSR to CSC share: count each tile's digits, scan the counts, and rank a tile's
// items in shared memory, from where a run is written for each digit.
//
// A block owns a tile, a warp a run of its items, and thread t the counters of digits 2t and 2t +
// 1.
#pragma once

#include "primitives/cuda/ptx/pdl.cuh"
#include "primitives/sort/columns.hpp"
#include "primitives/sort/cuda/block_radix_rank.cuh"
#include "primitives/sort/tuning.hpp"

namespace plait::detail::cuda::radix_partition {

inline constexpr int threads = sort_tuning::gpu_column_threads;
inline constexpr int warps = threads / warp_size;
inline constexpr int radix = 1 << RadixPass::digit_bits;
/// The number of pairs of digits, and so of threads that own counters.
inline constexpr int pairs = radix / 2;
static_assert(pairs == digit_pairs);

/// The consecutive rows that one block ranks.
struct Tile {
  uint32_t first;
  int count;
};

/// Divides rows into tiles of equal size.
template <int Items>
struct EvenTiles {
  static constexpr int items = Items;
  static constexpr int size = threads * Items;
  int64_t rows;

  int count() const { return static_cast<int>(ceil_div<int64_t>(rows, size)); }
  __device__ Tile operator[](unsigned number) const {
    const uint32_t first = number * size;
    return {first, static_cast<int>(min<int64_t>(rows - first, size))};
  }
};

/// The digit histograms of all tiles, in global memory. Tiles are counted in groups.
struct Counts {
  /// Tiles counted by one block. The counts before its last tile fit 16 bits.
  static constexpr int group = 4;

  int tiles;
  int groups;
  /// [tiles, pairs]: each digit's count in the earlier tiles of the group.
  uint32_t* in_group;
  /// [groups + 1, radix]: first each group's counts, then those of all earlier groups.
  uint32_t* of_groups;

  static int64_t scratch_words(int64_t tiles) {
    return (tiles * pairs + (ceil_div<int64_t>(tiles, group) + 1) * radix) / 2;
  }

  Counts(int tiles, uint64_t* scratch)
      : tiles(tiles),
        groups(ceil_div(tiles, group)),
        in_group(reinterpret_cast<uint32_t*>(scratch)),
        of_groups(in_group + int64_t{tiles} * pairs) {}

  /// The counts of this thread's digits in the tiles before one.
  __device__ uint2 before(unsigned tile) const {
    const uint2 earlier = before_group(tile / group);
    const uint32_t halves = in_group[tile * pairs + thread_id() % pairs];
    return {earlier.x + (halves & 0xFFFFU), earlier.y + (halves >> 16)};
  }
  __device__ uint2 all() const { return before_group(groups); }

 private:
  __device__ uint2 before_group(unsigned number) const {
    return reinterpret_cast<const uint2*>(of_groups)[number * pairs + thread_id() % pairs];
  }
};

/// A thread's part of a tile, which has room for `used` items a thread.
template <int Items>
struct ThreadItems : WarpStripe<uint32_t> {
  int used;

  __device__ explicit ThreadItems(const Tile& tile, int used = Items)
      : WarpStripe(tile.first, tile.count, used), used(used) {}

  /// Loads this thread's units of one column. Items past the tile's end get the largest digit, so
  /// they stay at the end.
  __device__ __forceinline__ void load(const RadixPass::Payload& payload,
                                       uint32_t (&to)[Items]) const {
    if (payload.half) {
      load_as<uint16_t>(payload.from, payload.from_stride, to);
    } else if (payload.from_stride == 1) {
      load_as<uint32_t>(payload.from, 1, to);
    } else {
      load_as<uint32_t>(payload.from, payload.from_stride, to);
    }
  }

 private:
  template <class Unit>
  __device__ __forceinline__ void load_as(const void* column, int64_t stride,
                                          uint32_t (&to)[Items]) const {
    const Unit* from = static_cast<const Unit*>(column) + first * stride;
#pragma unroll
    for (int i = 0; i < Items; ++i) to[i] = i < held ? __ldg(from + i * warp_size * stride) : ~0U;
  }
};

/// The upsweep: a block computes the digit histograms of one group of tiles.
template <class Tiles>
__global__ void __launch_bounds__(threads, launchable_blocks(threads, 2))
    count_digits(RadixPass::Payload payload, Tiles tiles, int shift, uint32_t mask, Counts counts) {
  static_assert((Counts::group - 1) * Tiles::items * threads < 1 << 16);
  __shared__ uint2 histogram[pairs];
  // Waiting comes first, so that later kernels can read this one's input before they wait.
  pdl_wait();
  pdl_launch_dependents();
  const bool owns_digits = thread_id() < pairs;
  if (owns_digits) histogram[thread_id()] = {};
  const int first = static_cast<int>(blockIdx.x) * Counts::group;
  const int end = min(first + Counts::group, counts.tiles);
#pragma unroll 1
  for (int number = first; number < end; ++number) {
    const ThreadItems<Tiles::items> stripe(tiles[number]);
    uint32_t keys[Tiles::items];
    stripe.load(payload, keys);
    __syncthreads();
    if (owns_digits) {
      const uint2 before = histogram[thread_id()];
      counts.in_group[number * pairs + thread_id()] = before.x | before.y << 16;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Tiles::items; ++i) {
      if (i < stripe.held) atomicAdd(&histogram[0].x + (keys[i] >> shift & mask), 1U);
    }
  }
  __syncthreads();
  if (!owns_digits) return;
  reinterpret_cast<uint2*>(counts.of_groups)[blockIdx.x * pairs + thread_id()] =
      histogram[thread_id()];
}

/// Launches the scan that turns each group's counts into those of all earlier groups.
void add_groups(const Operation& op, const Counts& counts);

/// Launches count_digits.
template <class Tiles>
void count(const Operation& op, const RadixPass::Payload& keys, const Tiles& tiles, int shift,
           uint32_t mask, const Counts& counts) {
  launch_pdl(op, count_digits<Tiles>, {counts.groups, threads}, keys, tiles, shift, mask, counts);
}

/// A block's shared memory. With two buffers, one column is ordered while the last is written out.
/// With one, which is all that fits most GPUs, barriers keep the two steps apart.
template <int Items, int Buffers>
struct alignas(16) Shared {
  /// Each buffer holds a tile of one column. The last also serves for BlockRadixRank's counters.
  uint32_t buffers[Buffers][threads * Items];
  /// For each digit, what turns a place in the ordered tile into a place in the output.
  uint32_t shifts[radix];
  uint64_t totals[warps];
  static_assert(warps * pairs <= threads * Items);
};

/// A number below 2^16 for each of a thread's items.
template <int Items>
struct PackedUint16 {
  uint32_t words[Items / 2] = {};

  __device__ void add(int i, uint32_t value) { words[i / 2] += value << (i % 2 * 16); }
  __device__ uint32_t operator[](int i) const { return words[i / 2] >> (i % 2 * 16) & 0xFFFFU; }
};

/// The counts of this thread's two digits in a segment: a run of tiles that is partitioned as one.
struct Segment {
  /// The segment's place in the output.
  uint32_t first;
  /// Whether `all` leaves out this tile, which then need not have been counted beforehand.
  bool lacks_own;
  /// The counts in the whole segment.
  uint2 all;
  /// The counts in the segment's tiles before this one.
  uint2 earlier;
};

/// The result of place_items for one thread.
template <int Items>
struct Placement {
  /// Each item's place in the ordered tile.
  PackedUint16<Items> places;
  /// Where this thread's two digits begin in the output.
  uint2 begins;
};

/// Ranks a tile's items by their digits, and fills `shared.shifts`. A barrier must pass before the
/// last buffer is written. It is order_tile's counterpart for columns: both rank with
/// BlockRadixRank.
template <int Items, int Buffers, class DigitOf>
__device__ __forceinline__ Placement<Items> place_items(Shared<Items, Buffers>& shared, int used,
                                                        const Segment& segment,
                                                        const DigitOf& digit_of) {
  const BlockRadixRank<warps> ranking(shared.buffers[Buffers - 1]);
  Placement<Items> result{};
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    if (i >= used) break;
    result.places.add(i, ranking.rank_in_warp(digit_of(i)));
  }
  __syncthreads();

  // One scan gives each digit's place in the tile and in the segment.
  const uint2 own = thread_id() < pairs ? ranking.count_pair() : uint2{};
  const uint2 all =
      segment.lacks_own ? uint2{segment.all.x + own.x, segment.all.y + own.y} : segment.all;
  const uint64_t sums =
      block_exclusive_sum(uint64_t{all.x + all.y} << 32 | (own.x + own.y), shared.totals);
  result.begins.x = segment.first + static_cast<uint32_t>(sums >> 32);
  result.begins.y = result.begins.x + all.x;
  if (thread_id() < pairs) {
    const auto begin = static_cast<uint32_t>(sums);
    reinterpret_cast<uint2*>(shared.shifts)[thread_id()] = {
        result.begins.x + segment.earlier.x - begin,
        result.begins.y + segment.earlier.y - begin - own.x};
    ranking.place_pair(begin, begin + own.x);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    if (i < used) result.places.add(i, ranking.warp_begin(digit_of(i)));
  }
  return result;
}

}  // namespace plait::detail::cuda::radix_partition
