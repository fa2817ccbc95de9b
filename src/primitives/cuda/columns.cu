// A radix pass over columns is three launches: count each tile's digits, add the counts up, move.
//
// A block moves one tile. Tiles that run together write neighbouring runs of each digit, so the
// cache joins them into whole lines. The columns go through shared memory one after another.
#include "core/cuda/launch.cuh"
#include "primitives/columns.hpp"
#include "primitives/cuda/sort_tile.cuh"

namespace plait::detail::cuda {
namespace {

/// Stores limit a pass, and a larger tile has longer runs: two blocks of 512 take a third longer.
constexpr int threads = 1024;
constexpr int warps = threads / warp_size;
constexpr int items = 16;
constexpr int tile = threads * items;
constexpr int radix = 1 << RadixPass::digit_bits;
/// Thread t, below this, keeps the books for digits 2t and 2t + 1.
constexpr int pairs = radix / 2;
/// Tiles counted by one block. The counts before its last tile fit 16 bits.
constexpr int group = 65536 / tile;

struct Counts {
  int tiles;
  int groups;
  /// [tiles, pairs]: each digit's count in the earlier tiles of the group.
  uint32_t* in_group;
  /// [groups + 1, radix]: first each group's counts, then those of all earlier groups.
  uint32_t* of_groups;

  Counts(int64_t rows, uint64_t* scratch)
      : tiles(static_cast<int>(ceil_div<int64_t>(rows, tile))),
        groups(ceil_div(tiles, group)),
        in_group(reinterpret_cast<uint32_t*>(scratch)),
        of_groups(in_group + int64_t{tiles} * pairs) {}
};

/// A thread's items of a tile: a warp owns a run, and a lane every 32nd item of that.
struct Share {
  int64_t first;
  int held;

  __device__ Share(int64_t rows, int tile_number)
      : first(int64_t{tile_number} * tile + warp_id() * items * warp_size + lane_id()),
        held(static_cast<int>(
            clamped<int64_t>((rows - first + warp_size - 1) / warp_size, 0, items))) {}

  template <class Unit>
  __device__ __forceinline__ void load_as(const void* column, int64_t stride,
                                          uint32_t (&to)[items]) const {
    const Unit* from = static_cast<const Unit*>(column) + first * stride;
#pragma unroll
    for (int i = 0; i < items; ++i) to[i] = i < held ? __ldg(from + i * warp_size * stride) : ~0U;
  }

  /// Items past the end have the largest digit, so they stay at the end.
  __device__ __forceinline__ void load(const RadixPass::Lane& lane, uint32_t (&to)[items]) const {
    if (lane.half) {
      load_as<uint16_t>(lane.from, lane.from_stride, to);
    } else if (lane.from_stride == 1) {
      load_as<uint32_t>(lane.from, 1, to);
    } else {
      load_as<uint32_t>(lane.from, lane.from_stride, to);
    }
  }
};

__global__ void __launch_bounds__(threads, 1)
    count_digits(RadixPass::Lane lane, int64_t rows, int shift, uint32_t mask, Counts counts) {
  __shared__ uint2 histogram[pairs];
  const bool keeps_books = thread_id() < pairs;
  if (keeps_books) histogram[thread_id()] = {};
  const int first = static_cast<int>(blockIdx.x) * group;
  const int end = lesser(first + group, counts.tiles);
  for (int number = first; number < end; ++number) {
    const Share share(rows, number);
    uint32_t keys[items];
    share.load(lane, keys);
    __syncthreads();
    if (keeps_books) {
      const uint2 before = histogram[thread_id()];
      counts.in_group[int64_t{number} * pairs + thread_id()] = before.x | before.y << 16;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < items; ++i) {
      if (i < share.held) atomicAdd(&histogram[0].x + (keys[i] >> shift & mask), 1U);
    }
  }
  __syncthreads();
  if (!keeps_books) return;
  reinterpret_cast<uint2*>(counts.of_groups)[blockIdx.x * pairs + thread_id()] =
      histogram[thread_id()];
}

/// A block owns 32 digits, and each of its 32 warps a range of groups.
__global__ void __launch_bounds__(1024) add_groups(Counts counts) {
  __shared__ uint32_t sums[32][warp_size];
  uint32_t* column = counts.of_groups + blockIdx.x * warp_size + lane_id();
  const int each = ceil_div(counts.groups, 32);
  const int begin = warp_id() * each;
  const int end = lesser(begin + each, counts.groups);
  uint32_t sum = 0;
#pragma unroll 8
  for (int g = begin; g < end; ++g) sum += column[g * radix];
  sums[warp_id()][lane_id()] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < warp_id(); ++warp) sum += sums[warp][lane_id()];
#pragma unroll 8
  for (int g = begin; g < end; ++g) {
    const uint32_t own = column[g * radix];
    column[g * radix] = sum;
    sum += own;
  }
  if (warp_id() == 31) column[counts.groups * radix] = sum;
}

struct alignas(16) Shared {
  /// Two tiles of one column. The second first holds each warp's counts of each pair of digits.
  uint32_t buffers[2][tile];
  /// For each digit, what turns a place in the ordered tile into a place in the output.
  uint32_t shifts[radix];
  uint64_t totals[warps];
};
static_assert(warps * pairs <= tile);

/// Each item's place in the ordered tile, two to a word.
struct Places {
  uint32_t words[items / 2] = {};

  __device__ void add(int i, uint32_t place) { words[i / 2] += place << (i % 2 * 16); }
  __device__ uint32_t operator[](int i) const { return words[i / 2] >> (i % 2 * 16) & 0xFFFFU; }
};

__device__ __forceinline__ Places find_places(const RadixPass& pass, const Counts& counts,
                                              const uint32_t (&keys)[items], Shared& shared) {
  // Each item's rank among its warp's items with the same digit.
  uint32_t* warp_pairs = shared.buffers[1] + warp_id() * pairs;
  auto* counters = reinterpret_cast<uint16_t*>(warp_pairs);
  for (int i = lane_id(); i < pairs / 4; i += warp_size)
    reinterpret_cast<uint4*>(warp_pairs)[i] = {};
  const int pair = thread_id() % pairs;
  const auto* of_groups = reinterpret_cast<const uint2*>(counts.of_groups) + pair;
  const uint2 all = of_groups[counts.groups * pairs];
  uint2 earlier = of_groups[blockIdx.x / group * pairs];
  const uint32_t in_group = counts.in_group[int64_t{blockIdx.x} * pairs + pair];
  __syncwarp();
  Places places;
#pragma unroll
  for (int i = 0; i < items; ++i) {
    const uint32_t digit = keys[i] >> pass.shift & pass.mask;
    const unsigned alike = sorting::lanes_alike(digit);
    const uint32_t rank = counters[digit] + __popc(alike & lanes_below());
    __syncwarp();
    if (alike >> lane_id() == 1) counters[digit] = rank + 1;
    __syncwarp();
    places.add(i, rank);
  }
  __syncthreads();

  // Counts become places: by digit, then by warp. One scan serves the tile and the whole table.
  uint32_t* column = shared.buffers[1] + pair;
  uint32_t total = 0;
  if (thread_id() < pairs) {
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) total += column[warp * pairs];
  }
  const uint32_t even = total & 0xFFFFU;
  const uint64_t begins =
      block_exclusive_sum(uint64_t{all.x + all.y} << 32 | (even + (total >> 16)), shared.totals);
  if (thread_id() < pairs) {
    const auto begin = static_cast<uint32_t>(begins);
    const uint32_t shift = static_cast<uint32_t>(begins >> 32) - begin;
    earlier.x += (in_group & 0xFFFFU) + shift;
    earlier.y += (in_group >> 16) + shift + all.x - even;
    reinterpret_cast<uint2*>(shared.shifts)[pair] = earlier;
    uint32_t next = begin | (begin + even) << 16;
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) {
      const uint32_t own = column[warp * pairs];
      column[warp * pairs] = next;
      next += own;
    }
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < items; ++i) places.add(i, counters[keys[i] >> pass.shift & pass.mask]);
  return places;
}

template <class Unit>
__device__ __forceinline__ void store(void* column, uint32_t stride, const uint32_t* ordered,
                                      const uint32_t (&goals)[items], int count) {
#pragma unroll
  for (int i = 0; i < items; ++i) {
    const int place = i * threads + thread_id();
    if (place < count) static_cast<Unit*>(column)[uint64_t{goals[i]} * stride] = ordered[place];
  }
}

__global__ void __launch_bounds__(threads, 1)
    move_tiles(const __grid_constant__ RadixPass pass, Counts counts) {
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<Shared*>(shared_memory);
  const int64_t first = int64_t{blockIdx.x} * tile;
  const auto count = static_cast<int>(lesser<int64_t>(pass.rows - first, tile));
  const Share share(pass.rows, static_cast<int>(blockIdx.x));
  uint32_t units[items];
  share.load(pass.lanes[0], units);
  const Places places = find_places(pass, counts, units, shared);

  uint32_t goals[items] = {};
  for (int l = 0; l < pass.num_lanes; ++l) {
    uint32_t* ordered = shared.buffers[l % 2];
#pragma unroll
    for (int i = 0; i < items; ++i) ordered[places[i]] = units[i];
    if (l + 1 < pass.num_lanes) share.load(pass.lanes[l + 1], units);
    __syncthreads();
    if (l == 0) {
#pragma unroll
      for (int i = 0; i < items; ++i) {
        const int place = i * threads + thread_id();
        goals[i] = shared.shifts[ordered[place] >> pass.shift & pass.mask] + place;
      }
    }
    const RadixPass::Lane& lane = pass.lanes[l];
    if (lane.half) {
      store<uint16_t>(lane.to, 1, ordered, goals, count);
    } else if (lane.to_stride == 1) {
      store<uint32_t>(lane.to, 1, ordered, goals, count);
    } else if (lane.to != nullptr) {
      store<uint32_t>(lane.to, lane.to_stride, ordered, goals, count);
    }
  }
}

}  // namespace

int64_t radix_scratch_words(const Operation& op, int64_t rows) {
  if (rows > UINT32_MAX) op.fail("a GPU sorts fewer than 2^32 entries, got ", rows);
  const int64_t tiles = ceil_div<int64_t>(rows, tile);
  return (tiles * pairs + (ceil_div<int64_t>(tiles, group) + 1) * radix) / 2;
}

void radix_pass(const Operation& op, const RadixPass& pass, uint64_t* scratch) {
  const Counts counts(pass.rows, scratch);
  launch(op, count_digits, {counts.groups, threads}, pass.lanes[0], pass.rows, pass.shift,
         pass.mask, counts);
  launch(op, add_groups, {radix / warp_size, 1024}, counts);
  allow_all_shared_memory(op, reinterpret_cast<const void*>(move_tiles));
  launch(op, move_tiles, {counts.tiles, threads, sizeof(Shared)}, pass, counts);
}

}  // namespace plait::detail::cuda
