// Wrappers of PTX for asynchronous copies from global to shared memory: cp.async, bulk copies (TMA)
// and mbarrier.
#pragma once

#include "core/portable.hpp"

namespace plait::detail::cuda {

/// The bytes in a piece, which is what one cp.async copies. Both addresses are aligned to it.
inline constexpr int piece_bytes = 16;

/// Converts a pointer into shared memory to the 32-bit address that PTX takes.
__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts copying one piece to the shared address `to`, past the L1 cache.
__device__ __forceinline__ void cp_async(uint32_t to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

/// As above, but if the piece is not `present`, it writes zeros without reading.
__device__ __forceinline__ void cp_async(uint32_t to, const void* from, bool present) {
  asm volatile(
      "{.reg .pred absent; setp.eq.u32 absent, %2, 0;"
      " cp.async.cg.shared.global [%0], [%1], 16, absent;}" ::"r"(to),
      "l"(from), "r"(static_cast<uint32_t>(present))
      : "memory");
}

/// Starts copying 4, 8 or 16 bytes, through the L1 cache.
template <int Bytes>
__device__ __forceinline__ void cp_async_cached(uint32_t to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(Bytes)
               : "memory");
}

/// Commits this thread's copies since the last commit as one group.
__device__ __forceinline__ void cp_async_commit() { asm volatile("cp.async.commit_group;"); }

/// Waits for all but this thread's last `Pending` groups.
template <int Pending>
__device__ __forceinline__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Waits for all of this thread's copies.
__device__ __forceinline__ void cp_async_wait_all() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

/// Brings a line of 128 bytes to the second-level cache.
__device__ __forceinline__ void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

#if __CUDA_ARCH__ >= 900
#define PLAIT_FROM_SM90(...) asm volatile(__VA_ARGS__)
#else
#define PLAIT_FROM_SM90(...)
#endif

/// Lets bulk copies and wgmma see what this thread wrote to shared memory.
__device__ __forceinline__ void fence_proxy_async() {
  PLAIT_FROM_SM90("fence.proxy.async.shared::cta;" :: : "memory");
}

/// An mbarrier in shared memory, for sm_90 and later: earlier targets compile it to nothing.
/// A phase ends when all its arrivals have come, and all the bytes that they expect.
struct Mbarrier {
  uint64_t word;

  /// Sets the number of arrivals that end each phase.
  __device__ __forceinline__ void initialise([[maybe_unused]] int arrivals) {
    PLAIT_FROM_SM90("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                    "r"(arrivals) : "memory");
  }
  __device__ __forceinline__ void arrive() {
    PLAIT_FROM_SM90(
        "mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  /// Arrives, and makes the phase also wait for `bytes` of bulk copies.
  __device__ __forceinline__ void arrive_expecting([[maybe_unused]] uint32_t bytes) {
    PLAIT_FROM_SM90(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes) : "memory");
  }
  /// Arrives once this thread's earlier cp.async copies have finished.
  __device__ __forceinline__ void arrive_after_cp_async() {
    PLAIT_FROM_SM90("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(
        shared_address(this)) : "memory");
  }
  /// Starts a bulk copy of whole pieces, whose bytes count towards the phase.
  __device__ __forceinline__ void copy([[maybe_unused]] uint32_t to,
                                       [[maybe_unused]] const void* from,
                                       [[maybe_unused]] uint32_t bytes) {
    PLAIT_FROM_SM90(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(shared_address(this)) : "memory");
  }
  /// Waits until `phase`, counted from 0, has ended. Only its parity counts, so during phase 0,
  /// phase 1 counts as ended.
  __device__ __forceinline__ void await([[maybe_unused]] uint32_t phase) {
    PLAIT_FROM_SM90(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        " @!done bra again;}" ::"r"(shared_address(this)),
        "r"(phase % 2) : "memory");
  }
};

}  // namespace plait::detail::cuda
