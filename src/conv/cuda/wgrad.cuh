// The weight gradient (wgrad) as a split-K GEMM, with a multistage cp.async main loop.
//
// A block owns one slot (see conv/split_k.hpp) and one block of a group's matrix; the MMA policy
// divides that among its warps. A step multiplies the rows of one chunk of hits. Meanwhile the rows
// of the next steps are being copied, and so are the hits of the steps after those. Only hits are
// multiplied, so no work is wasted.
//
// The loop resembles that of implicit_gemm.cuh, but gathers both operands.
#pragma once

#include "conv/cuda/mma_policy.cuh"
#include "conv/cuda/operands.cuh"
#include "conv/split_k.hpp"
#include "conv/tuning.hpp"
#include "primitives/cuda/ptx/pdl.cuh"

namespace plait::detail::conv::cuda {

struct WgradParams {
  const Hit* hits;
  Channels channels;
  AlignedRows features;
  AlignedRows gradient;
  PartialsView partials;
  /// How many blocks cover a group's matrix, down its input and across its output channels.
  int down;
  int across;
};

/// A block's shared memory.
template <class MmaPolicy>
struct WgradShared {
  /// How many steps ahead of the multiplication the copies run.
  static constexpr int ahead = MmaPolicy::stages - 1 - MmaPolicy::lag;
  static constexpr int ring = ahead <= 2 ? 4 : 8;
  static_assert(2 * ahead <= ring && MmaPolicy::depth <= MmaPolicy::threads);

  char stages[MmaPolicy::stages][MmaPolicy::stage_bytes];
  Hit hits[ring][MmaPolicy::depth];
};

template <class MmaPolicy>
__global__ void __launch_bounds__(MmaPolicy::threads, MmaPolicy::blocks)
    wgrad_kernel(const __grid_constant__ WgradParams params) {
  using Memory = WgradShared<MmaPolicy>;
  using Sum = SumOf<typename MmaPolicy::T>;
  extern __shared__ __align__(1024) char tiled_memory[];
  auto& memory = *reinterpret_cast<Memory*>(tiled_memory);

  pdl_launch_dependents();
  pdl_wait();
  const Channels& channels = params.channels;
  const uint32_t per_group = params.down * params.across;
  const int64_t slot = blockIdx.x / (per_group * channels.groups);
  const auto group = static_cast<int>(blockIdx.x / per_group % channels.groups);
  const int first_in = static_cast<int>(blockIdx.x % per_group / params.across) * MmaPolicy::m;
  const int first_out = static_cast<int>(blockIdx.x % params.across) * MmaPolicy::n;
  const SplitKSlice slice = params.partials.split_slices[slot];
  const Hit* hits = params.hits + slice.first(MmaPolicy::depth);
  // A tap has at most one hit for each target, so these fit 32 bits.
  const auto count =
      static_cast<uint32_t>(max<int64_t>(slice.end - slice.first(MmaPolicy::depth), 0));
  const auto stride = static_cast<uint32_t>(slice.stride(MmaPolicy::depth));
  const uint32_t steps = __shfl_sync(all_lanes, ceil_div(count, stride), 0);

  const auto fetch_hits = [&](uint32_t step) {
    if (thread_id() >= MmaPolicy::depth) return;
    Hit* to = &memory.hits[step % Memory::ring][thread_id()];
    const uint32_t place = step * stride + thread_id();
    if (place < count) {
      cp_async_cached<sizeof(Hit)>(shared_address(to), hits + place);
    } else {
      *to = {-1, -1};
    }
  };
  const auto start = [&](uint32_t step) {
    if (step < steps) {
      const Hit* chunk = memory.hits[step % Memory::ring];
      const uint32_t stage = shared_address(memory.stages[step % MmaPolicy::stages]);
      RowGather<typename MmaPolicy::A, MmaPolicy::threads, MmaPolicy::parts>::start(
          stage, params.features, group, first_in * MmaPolicy::size,
          [&](int row) { return chunk[row].source; });
      RowGather<typename MmaPolicy::B, MmaPolicy::threads, MmaPolicy::parts>::start(
          stage + MmaPolicy::parts * MmaPolicy::A::bytes, params.gradient, group,
          first_out * MmaPolicy::size, [&](int row) { return chunk[row].target; });
      fetch_hits(step + Memory::ahead);
    }
    cp_async_commit();
  };
  for (uint32_t step = 0; step < Memory::ahead; ++step) fetch_hits(step);
  cp_async_commit();
  cp_async_wait<0>();
  __syncthreads();
#pragma unroll 1
  for (uint32_t step = 0; step < Memory::ahead; ++step) start(step);

  MmaPolicy policy;
#pragma unroll 1
  for (uint32_t step = 0; step < steps; ++step) {
    cp_async_wait<Memory::ahead - 1>();
    publish_tiles<MmaPolicy>();
    policy.begin_step(memory.stages[step % MmaPolicy::stages]);
    if constexpr (!MmaPolicy::asynchronous) start(step + Memory::ahead);
    policy.multiply(memory.stages[step % MmaPolicy::stages], 0);
    if constexpr (MmaPolicy::asynchronous) start(step + Memory::ahead);
    policy.settle();
  }
  policy.finish();

  Sum* sums = static_cast<Sum*>(params.partials.sums) +
              (slot * channels.in + first_in) * channels.all_out() + group * channels.out +
              first_out;
  const int height = channels.in - first_in;
  const int width = channels.out - first_out;
  policy.for_each_pair([&](int row, int column, Sum first, Sum second) {
    if (row >= height || column >= width) return;
    Sum* to = sums + row * channels.all_out() + column;
    if (channels.out % 2 == 0) {
      store_pack(to, Pack<Sum, 2>{first, second});
    } else {
      to[0] = first;
      if (column + 1 < width) to[1] = second;
    }
  });
}

/// Plans the split, launches wgrad with this policy, and reduces the partial sums.
template <class MmaPolicy>
void launch_tiled(const Operation& op, const Wgrad& product) {
  const Channels& channels = product.channels;
  const int down = ceil_div(channels.in, MmaPolicy::m);
  const int across = ceil_div(channels.out, MmaPolicy::n);
  const int64_t blocks = int64_t{channels.groups} * down * across;
  int64_t waves = clamp<int64_t>((product.hits.count - 2 * product.targets) >> wgrad_wave_hits_log2,
                                 1, wgrad_max_waves);
  // A matrix of several blocks leaves a wave few slots. They are uneven, and soon drift apart.
  if (waves > 1 && down * across > 1) waves *= 2;
  constexpr size_t shared_bytes = shared_size<WgradShared<MmaPolicy>, MmaPolicy::shared_limit>();
  const int64_t resident = limits_of(op.device()).resident_blocks(MmaPolicy::blocks, shared_bytes);
  const SplitK split =
      choose_split_k(product.hits, waves, resident / blocks, wgrad_min_steps * MmaPolicy::depth);
  const Partials partials = plan_split_k(op, product, split);
  const AlignedCopy features(op, product.features, product.sources, channels.groups,
                             channels.in * MmaPolicy::size, MmaPolicy::parts);
  const AlignedCopy gradient(op, product.gradient, product.targets, channels.groups,
                             channels.out * MmaPolicy::size, MmaPolicy::parts);
  const WgradParams params{product.hits.list, channels, features.rows(), gradient.rows(),
                           partials.view,     down,     across};
  // The partial sums fit in memory, so their blocks fit in a grid.
  launch_pdl(op, wgrad_kernel<MmaPolicy>,
             {split.count() * blocks, MmaPolicy::threads, shared_bytes}, params);
  add_partials(op, product, partials.view);
}

}  // namespace plait::detail::conv::cuda
