// Bulk copies into shared memory, from sm_90 on. One thread starts a copy; any can wait for it.
#pragma once

#include "core/portable.hpp"

namespace plait::detail::cuda {

/// Eight bytes of shared memory that count the copies into one buffer.
struct BulkBarrier {
  uint32_t address;

#if __CUDA_ARCH__ >= 900
  __device__ void initialise() const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address) : "memory");
  }

  __device__ void start(uint32_t to, const void* from, int bytes) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];" ::
            "r"(address),
        "r"(to), "l"(from), "r"(bytes)
        : "memory");
  }

  /// `parity` is that of the number of earlier copies.
  __device__ void await(uint32_t parity) const {
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        " @!done bra again;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
#else
  __device__ void initialise() const {}
  __device__ void start(uint32_t, const void*, int) const {}
  __device__ void await(uint32_t) const {}
#endif
};

}  // namespace plait::detail::cuda
