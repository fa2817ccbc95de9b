// The inner loop of the GPU's kernel map: one thread's binary searches of keys in shared memory.
#pragma once

#include "coords/cuda/map_plan.hpp"
#include "primitives/cuda/warp.cuh"

namespace plait::detail::coords::cuda::mapping {

/// The `Items` keys that one thread looks for. For each, `at` is the address of the last staged key
/// that is at most the probe, and `seen` is that key. Addresses are 32-bit offsets into shared
/// memory: with pointers, a step takes twice the instructions.
template <class Key, int Items>
struct Probes {
  Key keys[Items];
  uint32_t at[Items];
  Key seen[Items];

  /// Searches the `size` keys at address `first`, of which the first is below every probe.
  __device__ __forceinline__ void search(uint32_t first, int size) {
    const int levels = 31 - __clz(size);
    const uint32_t rest = first + (size - (1 << levels)) * key_bytes;
    const Key pivot = *key_at(rest);
#pragma unroll
    for (int i = 0; i < Items; ++i) at[i] = pivot <= keys[i] ? rest : first;
    // The last levels are unrolled with constant steps. They cover a window of about a tile.
    constexpr int unrolled = Items >= 3 ? 9 : Items == 2 ? 8 : 7;
    const int last_looped = levels >= unrolled ? 1 << unrolled : 1;
#pragma unroll 1
    for (int step = 1 << levels >> 1; step >= last_looped; step >>= 1) advance(step);
    if (levels >= unrolled) {
#pragma unroll
      for (int level = unrolled - 1; level >= 0; --level) advance(1 << level);
    }
#pragma unroll
    for (int i = 0; i < Items; ++i) seen[i] = *key_at(at[i]);
  }

  /// Updates the matches by a few linear steps, after the probes have become slightly smaller.
  /// Returns whether that settled every lane of the warp.
  __device__ __forceinline__ bool step_back() {
#pragma unroll 1
    for (int step = 0; step < tuning::gpu_max_back_steps; ++step) {
      bool unsettled = false;
#pragma unroll
      for (int i = 0; i < Items; ++i) {
        if (seen[i] > keys[i]) {
          at[i] -= key_bytes;
          seen[i] = *key_at(at[i]);
        }
        unsettled |= seen[i] > keys[i];
      }
      if (__any_sync(all_lanes, unsettled) == 0) return true;
    }
    return false;
  }

 private:
  static constexpr uint32_t key_bytes = sizeof(Key);

  __device__ __forceinline__ static const Key* key_at(uint32_t address) {
    return static_cast<const Key*>(__cvta_shared_to_generic(address));
  }

  __device__ __forceinline__ void advance(int step) {
#pragma unroll
    for (int i = 0; i < Items; ++i)
      add_if_at_most(at[i], step * key_bytes, key_at(at[i])[step], keys[i]);
  }

  // Adds `step` to `sum` if a <= b, as one predicated instruction. The compiler would add and then
  // select, which is one instruction more in the innermost loop.
  __device__ __forceinline__ static void add_if_at_most(uint32_t& sum, uint32_t step, Key a,
                                                        Key b) {
    if constexpr (sizeof(Key) == 4) {
      asm("{ .reg .pred p; setp.le.u32 p, %2, %3; @p add.u32 %0, %0, %1; }"
          : "+r"(sum)
          : "r"(step), "r"(a), "r"(b));
    } else {
      asm("{ .reg .pred p; setp.le.u64 p, %2, %3; @p add.u32 %0, %0, %1; }"
          : "+r"(sum)
          : "r"(step), "l"(a), "l"(b));
    }
  }
};

}  // namespace plait::detail::coords::cuda::mapping
