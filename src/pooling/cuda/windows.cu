// Pooling over a kernel map, on the GPU. A thread owns some lanes of one target. Most entries of a
// map are no hit, so a block first copies its targets' entries to shared memory, 32 taps at a time,
// with a mask of the hits. Each thread then visits only those, in the order of their taps.
#include "pooling/accumulator.hpp"
#include "pooling/tuning.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::pooling::cuda {
namespace {

constexpr int mask_taps = 32;

/// The shared memory: a row of masks, with a bit for each tap that is a hit, and then a row of
/// sources for each tap. A row has `pitch` entries.
extern __shared__ int32_t staging[];

/// Copies up to 32 taps of a block's targets, whose entries begin at `map.data`. A thread reads
/// eight taps of one target, which are one byte of its mask.
__device__ void stage_taps(RowNumbers map, int64_t tap_step, int taps, int targets, int pitch) {
  const int byte = warp_id() % 4;
#pragma unroll 1
  for (int i = warp_id() / 4 * warp_size + lane_id(); i < targets; i += block_threads / 4) {
    const int32_t* entry = map.data + 8 * byte * tap_step + i;
    int32_t found[8];
#pragma unroll
    for (int bit = 0; bit < 8; ++bit, entry += tap_step) {
      found[bit] = 8 * byte + bit < taps ? __ldg(entry) : -1;
    }
    uint32_t mask = 0;
#pragma unroll
    for (int bit = 0; bit < 8; ++bit) {
      if (!map.is_row(found[bit])) continue;
      staging[(1 + 8 * byte + bit) * pitch + i] = found[bit];
      mask |= 1U << bit;
    }
    reinterpret_cast<uint8_t*>(staging + i)[byte] = static_cast<uint8_t>(mask);
  }
}

template <class T, class L, Keep Kept>
__global__ void __launch_bounds__(block_threads, 4)
    pool_targets(Operands operands, Windows windows, int32_t* argmax, Items<L> items, int pitch) {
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
    stage_taps({windows.map.data + first_tap * windows.targets + first_target, windows.map.limit},
               windows.targets, static_cast<int>(windows.taps - first_tap), targets, pitch);
    __syncthreads();
    uint32_t mask = staging[mine];
    count += __popc(mask);
    while (mask != 0) {
      int taps[hit_batch];
      typename L::template Loaded<T> values[hit_batch];
      Wide<T> factors[hit_batch];
#pragma unroll
      for (int i = 0; i < hit_batch; ++i) {
        taps[i] = lowest_bit(mask);
        mask &= mask - 1;
        factors[i] = 1;
        if (taps[i] < 0) continue;
        values[i] = running.lanes.load(
            features, static_cast<uint32_t>(staging[(1 + taps[i]) * pitch + mine]));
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
  visit_reduction(operands, argmax != nullptr, [&]<class T, class L, Keep Kept>() {
    const Items<L> items(windows.targets, operands.channels);
    const auto pitch = static_cast<int>(ceil_div<int64_t>(block_threads - 1, items.packs) + 1);
    const size_t bytes = (min(windows.taps, mask_taps) + 1) * pitch * sizeof(int32_t);
    launch(op, pool_targets<T, L, Kept>,
           {ceil_div<int64_t>(items.count, block_threads), block_threads, bytes}, operands, windows,
           argmax, items, pitch);
  });
}

}  // namespace plait::detail::pooling::cuda
