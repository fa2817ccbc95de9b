// A bytewise comparison of two arrays, on either device.
#include "sparse/tensor/compare.hpp"

#include "primitives/loops.hpp"

#ifndef __CUDACC__
#include <atomic>
#include <cstring>

#include "primitives/cpu/parallel.hpp"
#endif

namespace plait::detail::sparse_ops::PLAIT_BACKEND {

#ifdef __CUDACC__

namespace {

struct alignas(16) Chunk {
  uint64_t low;
  uint64_t high;
};

}  // namespace

// A thread compares 16 bytes where both arrays are aligned to that, and otherwise 4 or 1. The
// bytes that are left over at the end go to one thread each.
bool equal_bytes(const Operation& op, const void* first, const void* second, int64_t bytes) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(first) | reinterpret_cast<uintptr_t>(second);
  const int width = bits % 16 == 0 ? 16 : (bits % 4 == 0 ? 4 : 1);
  const int64_t chunks = bytes / width;
  const Fault fault = first_fault(
      op, chunks + bytes % width, PLAIT_LAMBDA(int64_t i)->int {
        if (i >= chunks || width == 1) {
          const int64_t at = chunks * (width - 1) + i;
          return static_cast<const char*>(first)[at] != static_cast<const char*>(second)[at];
        }
        if (width == 4) {
          return static_cast<const uint32_t*>(first)[i] != static_cast<const uint32_t*>(second)[i];
        }
        const Chunk a = static_cast<const Chunk*>(first)[i];
        const Chunk b = static_cast<const Chunk*>(second)[i];
        return ((a.low ^ b.low) | (a.high ^ b.high)) != 0;
      });
  return !fault;
}

#else

bool equal_bytes(const Operation& op, const void* first, const void* second, int64_t bytes) {
  constexpr int64_t bytes_per_task = int64_t{1} << 18;
  std::atomic<bool> equal = true;
  parallel_for(op.threads(), bytes, bytes_per_task, [&](int64_t begin, int64_t end) {
    if (std::memcmp(static_cast<const char*>(first) + begin,
                    static_cast<const char*>(second) + begin, end - begin) != 0) {
      equal = false;
    }
  });
  return equal;
}

#endif

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
