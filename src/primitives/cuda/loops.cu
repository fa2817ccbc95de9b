// HostFlag, and the pool of mapped, pinned host memory behind it.
#include "primitives/cuda/loops.cuh"

#include <mutex>
#include <vector>

namespace plait::detail::cuda {
namespace {

struct FlagPool {
  std::mutex mutex;
  std::vector<int*> unused;
};

FlagPool& flag_pool() {
  static auto* const pool = new FlagPool;  // other threads may still be in a call at exit
  return *pool;
}

}  // namespace

HostFlag::HostFlag(const Operation& op) {
  FlagPool& pool = flag_pool();
  const std::scoped_lock lock(pool.mutex);
  if (pool.unused.empty()) {
    constexpr int flags = 64;
    constexpr int spacing = 16;  // a cache line each
    int* page = nullptr;
    check(op.name(), cudaHostAlloc(&page, sizeof(int) * flags * spacing,
                                   cudaHostAllocMapped | cudaHostAllocPortable));
    pool.unused.reserve(pool.unused.capacity() + flags);  // so that the destructor cannot fail
    for (int i = 0; i < flags; ++i, page += spacing) pool.unused.push_back(page);
  }
  data_ = pool.unused.back();
  pool.unused.pop_back();
  *data_ = 0;
}

HostFlag::~HostFlag() {
  FlagPool& pool = flag_pool();
  const std::scoped_lock lock(pool.mutex);
  pool.unused.push_back(data_);
}

}  // namespace plait::detail::cuda
