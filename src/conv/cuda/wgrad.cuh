// The weight gradient. A block owns one slot (see conv/split_k.hpp) and one block of a group's
// matrix. A step multiplies the rows of one chunk of hits, while the copies of the next steps, and
// of the hits that the steps after those need, are under way. Only hits are multiplied, so no work
// is wasted.
#pragma once

#include "conv/cuda/mma_policy.cuh"
#include "conv/cuda/operands.cuh"
#include "conv/split_k.hpp"
#include "primitives/cuda/ptx/pdl.cuh"

namespace plait::detail::cuda {

struct OuterJob {
  const Hit* hits;
  Channels channels;
  PiecedRows features;
  PiecedRows gradient;
  PartialsView partials;
  /// Blocks of a group's matrix.
  int down;
  int across;
};

template <class Engine>
struct OuterMemory {
  /// Steps whose copies are under way.
  static constexpr int ahead = Engine::stages - 1 - Engine::lag;
  static constexpr int ring = ahead <= 2 ? 4 : 8;
  static_assert(2 * ahead <= ring && Engine::depth <= Engine::threads);

  char stages[Engine::stages][Engine::stage_bytes];
  Hit hits[ring][Engine::depth];
};

template <class Engine>
__global__ void __launch_bounds__(Engine::threads, Engine::blocks)
    outer_kernel(const __grid_constant__ OuterJob job) {
  using Memory = OuterMemory<Engine>;
  using Sum = SumOf<typename Engine::T>;
  extern __shared__ __align__(1024) char tiled_memory[];
  auto& memory = *reinterpret_cast<Memory*>(tiled_memory);

  let_follower_start();
  wait_for_leader();
  const Channels& channels = job.channels;
  const uint32_t per_group = job.down * job.across;
  const int64_t slot = blockIdx.x / (per_group * channels.groups);
  const auto group = static_cast<int>(blockIdx.x / per_group % channels.groups);
  const int first_in = static_cast<int>(blockIdx.x % per_group / job.across) * Engine::m;
  const int first_out = static_cast<int>(blockIdx.x % job.across) * Engine::n;
  const Share share = job.partials.shares[slot];
  const Hit* hits = job.hits + share.first(Engine::depth);
  // A tap has at most one hit for each target, so these fit 32 bits.
  const auto count =
      static_cast<uint32_t>(greater<int64_t>(share.end - share.first(Engine::depth), 0));
  const auto stride = static_cast<uint32_t>(share.stride(Engine::depth));
  const uint32_t steps = __shfl_sync(all_lanes, ceil_div(count, stride), 0);

  const auto fetch_hits = [&](uint32_t step) {
    if (thread_id() >= Engine::depth) return;
    Hit* to = &memory.hits[step % Memory::ring][thread_id()];
    const uint32_t place = step * stride + thread_id();
    if (place < count) {
      copy_cached<sizeof(Hit)>(shared_address(to), hits + place);
    } else {
      *to = {-1, -1};
    }
  };
  const auto start = [&](uint32_t step) {
    if (step < steps) {
      const Hit* chunk = memory.hits[step % Memory::ring];
      const uint32_t stage = shared_address(memory.stages[step % Engine::stages]);
      RowGather<typename Engine::A, Engine::threads, Engine::parts>::start(
          stage, job.features, group, first_in * Engine::size,
          [&](int row) { return chunk[row].source; });
      RowGather<typename Engine::B, Engine::threads, Engine::parts>::start(
          stage + Engine::parts * Engine::A::bytes, job.gradient, group, first_out * Engine::size,
          [&](int row) { return chunk[row].target; });
      fetch_hits(step + Memory::ahead);
    }
    commit_copies();
  };
  for (uint32_t step = 0; step < Memory::ahead; ++step) fetch_hits(step);
  commit_copies();
  await_copies<0>();
  __syncthreads();
#pragma unroll 1
  for (uint32_t step = 0; step < Memory::ahead; ++step) start(step);

  Engine engine;
#pragma unroll 1
  for (uint32_t step = 0; step < steps; ++step) {
    await_copies<Memory::ahead - 1>();
    publish_tiles<Engine>();
    engine.begin_step(memory.stages[step % Engine::stages]);
    if constexpr (!Engine::asynchronous) start(step + Memory::ahead);
    engine.multiply(memory.stages[step % Engine::stages], 0);
    if constexpr (Engine::asynchronous) start(step + Memory::ahead);
    engine.settle();
  }
  engine.finish();

  Sum* sums = static_cast<Sum*>(job.partials.sums) +
              (slot * channels.in + first_in) * channels.all_out() + group * channels.out +
              first_out;
  const int height = channels.in - first_in;
  const int width = channels.out - first_out;
  engine.for_each_pair([&](int row, int column, Sum first, Sum second) {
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

template <class Engine>
void launch_tiled(const Operation& op, const OuterProduct& product) {
  // A wave costs a set of partial sums, and pays by the rows that it then finds in the cache.
  const int64_t waves = clamped<int64_t>((product.hits.count - 2 * product.targets) >> 20, 1, 8);
  constexpr int least_steps = 8;
  const Channels& channels = product.channels;
  const int down = ceil_div(channels.in, Engine::m);
  const int across = ceil_div(channels.out, Engine::n);
  const int64_t blocks = int64_t{channels.groups} * down * across;
  constexpr size_t shared_bytes = shared_size<OuterMemory<Engine>, Engine::shared_limit>();
  const int64_t resident = limits_of(op.device()).resident_blocks(Engine::blocks, shared_bytes);
  const Split split =
      split_hits(product.hits, waves, resident / blocks, least_steps * Engine::depth);
  const Partials partials = share_out(op, product, split);
  const PiecedCopy features(op, product.features, product.sources, channels.groups,
                            channels.in * Engine::size, Engine::parts);
  const PiecedCopy gradient(op, product.gradient, product.targets, channels.groups,
                            channels.out * Engine::size, Engine::parts);
  const OuterJob job{product.hits.list, channels, features.rows(), gradient.rows(),
                     partials.view,     down,     across};
  // The partial sums fit in memory, so their blocks fit in a grid.
  launch_follower(op, outer_kernel<Engine>, {split.count() * blocks, Engine::threads, shared_bytes},
                  job);
  add_partials(op, product, partials.view);
}

}  // namespace plait::detail::cuda
