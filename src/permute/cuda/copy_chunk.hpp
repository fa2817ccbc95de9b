// Asynchronous copies of a chunk to shared memory. On the host they are plain copies.
#pragma once

#include <cstring>

#include "permute/cuda/indexing.hpp"

#ifdef __CUDACC__
#include "primitives/cuda/ptx/async_copy.cuh"
#endif

namespace plait::detail::permutation {

/// Starts to copy an aligned chunk. The rest of its line comes to the L2 cache with it, since
/// another tile will want that: on an H100 this saves about 1%.
PLAIT_INLINE void copy_chunk(char* shared, const char* global) {
#ifdef __CUDA_ARCH__
  asm volatile(
      "cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(cuda::shared_address(shared)),
      "l"(global)
      : "memory");
#else
  memcpy(shared, global, chunk);
#endif
}

/// Starts to copy the aligned chunk at an offset in the input, or copies the part of it that lies
/// within the bounds.
PLAIT_INLINE void copy_chunk_within(const Bounds& bounds, char* shared, const char* from,
                                    int64_t offset) {
  if (bounds.hold(offset, chunk)) return copy_chunk(shared, from + offset);
  PLAIT_ROLLED
  for (int byte = 0; byte < chunk; ++byte) {
    if (bounds.hold(offset + byte, 1)) shared[byte] = from[offset + byte];
  }
}

/// Starts to bring a row of the input to the L2 cache. That cache is coherent, so this may come
/// before the wait for earlier kernels.
PLAIT_INLINE void prefetch_row([[maybe_unused]] const char* row, [[maybe_unused]] int bytes) {
#ifdef __CUDA_ARCH__
  PLAIT_ROLLED
  for (int offset = -misalignment(row, l2_line); offset < bytes; offset += l2_line) {
    cuda::prefetch_line(row + max(offset, 0));
  }
#endif
}

}  // namespace plait::detail::permutation
