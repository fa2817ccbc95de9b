// Asynchronous copies of a chunk to shared memory. On the host they are plain copies.
#pragma once

#include <cstring>

#include "permute/cuda/indexing.hpp"

#ifdef __CUDACC__
#include "primitives/cuda/ptx/async_copy.cuh"
#endif

namespace plait::detail::permutation {

/// Starts to copy an aligned chunk.
PLAIT_INLINE void copy_chunk(char* shared, const char* global) {
#ifdef __CUDA_ARCH__
  cuda::cp_async(cuda::shared_address(shared), global);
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

}  // namespace plait::detail::permutation
