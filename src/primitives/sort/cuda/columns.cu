// One radix pass of the column sort on the GPU, in three launches: count each tile's digits
// (upsweep), scan the counts, and scatter (downsweep).
//
// In the scatter a block owns one tile, and a warp a run of its rows. Tiles that run together write
// neighbouring runs of each digit, so the cache joins them into whole lines. The columns go through
// shared memory one after another.
#include "primitives/sort/cuda/radix_partition.cuh"

namespace plait::detail::cuda {
namespace radix_partition {
namespace {

constexpr int items = sort_tuning::gpu_column_items;
using Tiles = EvenTiles<items>;
/// The scatter's shared memory. It has one buffer, since a second makes this pass no faster.
using MoveShared = Shared<items, 1>;

/// Scans each digit's counts over the groups of tiles. A block owns 32 digits, and each of its 32
/// warps a range of groups.
__global__ void __launch_bounds__(1024) add_groups_kernel(Counts counts) {
  __shared__ uint32_t sums[32][warp_size];
  uint32_t* column = counts.of_groups + blockIdx.x * warp_size + lane_id();
  const int each = ceil_div(counts.groups, 32);
  const int begin = warp_id() * each;
  const int end = min(begin + each, counts.groups);
  pdl_launch_dependents();
  pdl_wait();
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

template <class Unit>
__device__ __forceinline__ void store(void* column, uint32_t stride, const uint32_t* ordered,
                                      const uint32_t (&destinations)[items], int count) {
#pragma unroll
  for (int i = 0; i < items; ++i) {
    const int place = i * threads + thread_id();
    if (place < count)
      static_cast<Unit*>(column)[uint64_t{destinations[i]} * stride] = ordered[place];
  }
}

/// The scatter: ranks a tile's rows by their digit once, and then moves each column.
__global__ void __launch_bounds__(threads, 1)
    move_tiles(const __grid_constant__ RadixPass pass, Counts counts) {
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<MoveShared*>(shared_memory);
  const Tile tile = Tiles{pass.rows}[blockIdx.x];
  const ThreadItems<items> stripe(tile);
  uint32_t units[items];
  stripe.load(pass.payloads[0], units);
  pdl_wait();
  const auto digit_of = [&](int i) { return units[i] >> pass.shift & pass.mask; };
  const PackedUint16<items> places =
      place_items(shared, items, {0, false, counts.all(), counts.before(blockIdx.x)}, digit_of)
          .places;

  uint32_t destinations[items] = {};
  for (int l = 0; l < pass.num_payloads; ++l) {
    uint32_t* ordered = shared.buffers[0];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < items; ++i) ordered[places[i]] = units[i];
    if (l + 1 < pass.num_payloads) stripe.load(pass.payloads[l + 1], units);
    __syncthreads();
    if (l == 0) {
#pragma unroll
      for (int i = 0; i < items; ++i) {
        const int place = i * threads + thread_id();
        destinations[i] = shared.shifts[ordered[place] >> pass.shift & pass.mask] + place;
      }
    }
    const RadixPass::Payload& payload = pass.payloads[l];
    if (payload.half) {
      store<uint16_t>(payload.to, 1, ordered, destinations, tile.count);
    } else if (payload.to_stride == 1) {
      store<uint32_t>(payload.to, 1, ordered, destinations, tile.count);
    } else if (payload.to != nullptr) {
      store<uint32_t>(payload.to, payload.to_stride, ordered, destinations, tile.count);
    }
  }
}

}  // namespace

void add_groups(const Operation& op, const Counts& counts) {
  launch_pdl(op, add_groups_kernel, {radix / warp_size, 1024}, counts);
}

}  // namespace radix_partition

int64_t radix_scratch_words(const Operation& op, int64_t rows) {
  if (rows > UINT32_MAX) op.fail("a GPU sorts fewer than 2^32 entries, got ", rows);
  return radix_partition::Counts::scratch_words(radix_partition::Tiles{rows}.count());
}

void radix_pass(const Operation& op, const RadixPass& pass, uint64_t* scratch) {
  using namespace radix_partition;
  const Tiles tiles{pass.rows};
  const Counts counts(tiles.count(), scratch);
  count(op, pass.payloads[0], tiles, pass.shift, pass.mask, counts);
  add_groups(op, counts);
  launch_pdl(op, move_tiles, {counts.tiles, threads, shared_size<MoveShared>()}, pass, counts);
}

}  // namespace plait::detail::cuda
