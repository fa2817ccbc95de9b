// Pooling over a kernel map, on the GPU. A thread owns some lanes of one target. Most entries of a
// map are no hit, so a block first copies its targets' entries to shared memory, 32 taps at a time,
// with a mask of the hits. Each thread then visits only those, in the order of their taps.
#include "pooling/accumulator.hpp"
#include "pooling/tuning.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::pooling::cuda {
namespace {

constexpr int mask_taps = 32;

/// Some taps of a block's targets, in shared memory.
struct StagedTaps {
  /// [pitch]: a bit for each tap that is a hit.
  uint32_t* masks;
  /// [taps, pitch]
  int32_t* sources;
  int pitch;

  /// A thread reads eight taps of one target, which are one byte of its mask.
  __device__ void fill(const Windows& windows, int64_t first_tap, int64_t first_target,
                       int targets) const {
    const int byte = warp_id() % 4;
    const int64_t taps = windows.taps - first_tap - 8 * byte;
    const int32_t* entries =
        windows.map.data + (first_tap + 8 * byte) * windows.targets + first_target;
    for (int i = warp_id() / 4 * warp_size + lane_id(); i < targets; i += block_threads / 4) {
      int32_t found[8];
#pragma unroll
      for (int bit = 0; bit < 8; ++bit) {
        found[bit] = bit < taps ? entries[bit * windows.targets + i] : -1;
      }
      uint32_t mask = 0;
#pragma unroll
      for (int bit = 0; bit < 8; ++bit) {
        if (!windows.map.is_row(found[bit])) continue;
        sources[(8 * byte + bit) * pitch + i] = found[bit];
        mask |= 1U << bit;
      }
      reinterpret_cast<uint8_t*>(masks + i)[byte] = static_cast<uint8_t>(mask);
    }
  }
};

template <class T, class L, Keep Kept>
__global__ void __launch_bounds__(block_threads)
    pool_targets(Operands operands, Windows windows, int32_t* argmax, Items<L> items, int pitch) {
  extern __shared__ int32_t staging[];
  const StagedTaps staged{reinterpret_cast<uint32_t*>(staging), staging + pitch, pitch};
  const auto* features = static_cast<const T*>(operands.input);
  const auto* weights = static_cast<const Wide<T>*>(windows.weights);
  const int64_t first_item = int64_t{blockIdx.x} * block_threads;
  const int64_t last_item = min(first_item + block_threads, items.count) - 1;
  const int64_t item = min(first_item + thread_id(), last_item);
  const int64_t first_target = items.row_of(first_item);
  const int64_t target = items.row_of(item);
  const auto targets = static_cast<int>(items.row_of(last_item) - first_target) + 1;
  const auto mine = static_cast<int>(target - first_target);

  Accumulator<T, L, Kept> running(items.lanes_of(item, target));
  int32_t count = 0;
  for (int64_t first_tap = 0; first_tap < windows.taps; first_tap += mask_taps) {
    if (first_tap > 0) __syncthreads();
    staged.fill(windows, first_tap, first_target, targets);
    __syncthreads();
    uint32_t mask = staged.masks[mine];
    count += __popc(mask);
    while (mask != 0) {
      int taps[hit_batch];
      typename L::template Loaded<T> values[hit_batch];
      Wide<T> factors[hit_batch];
#pragma unroll
      for (int i = 0; i < hit_batch; ++i) {
        taps[i] = __ffs(static_cast<int>(mask)) - 1;
        mask &= mask - 1;
        factors[i] = 1;
        if (taps[i] < 0) continue;
        values[i] = running.lanes.load(features, staged.sources[taps[i] * pitch + mine]);
        if (Kept == Keep::sum && weights != nullptr) {
          factors[i] = weights[(first_tap + taps[i]) * windows.targets + target];
        }
      }
#pragma unroll
      for (int i = 0; i < hit_batch; ++i) {
        if (taps[i] < 0) break;
        running.add(
            [&](int lane) {
              const Wide<T> value = widen(values[i][lane]);
              return Kept == Keep::sum ? value * factors[i] : value;
            },
            [&](int) { return static_cast<int32_t>(first_tap) + taps[i]; });
      }
    }
  }
  if (first_item + thread_id() == item) running.finish(operands, argmax, target, count);
}

}  // namespace

void pool_windows(const Operation& op, const Operands& operands, const Windows& windows,
                  int32_t* argmax) {
  if (windows.targets == 0 || operands.channels == 0) return;
  visit_reduction(operands, argmax, [&]<class T, class L, Keep Kept>() {
    const Items<L> items(windows.targets, operands.channels);
    const auto pitch = static_cast<int>(ceil_div<int64_t>(block_threads - 1, items.packs) + 1);
    const size_t bytes = (min(windows.taps, mask_taps) + 1) * pitch * sizeof(int32_t);
    launch(op, pool_targets<T, L, Kept>,
           {ceil_div<int64_t>(items.count, block_threads), block_threads, bytes}, operands, windows,
           argmax, items, pitch);
  });
}

}  // namespace plait::detail::pooling::cuda
