// HostFlag and read_each, and the pool of mapped, pinned host memory behind them.
#include "primitives/cuda/loops.cuh"

#include <algorithm>
#include <mutex>
#include <vector>

#include "primitives/read_each.hpp"

namespace plait::detail::cuda {
namespace {

struct ReadValue {
  const int64_t* values;
  int64_t* to;
  int64_t places[values_per_flag];

  __device__ void operator()(int64_t i) const { to[i] = values[places[i]]; }
};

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
    constexpr int spacing = values_per_flag * sizeof(int64_t) / sizeof(int);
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

void read_each(const Operation& op, const int64_t* values, std::span<int64_t> places) {
  if (places.empty()) return;
  expect_waitable(op.name(), op.stream());
  const HostFlag memory(op);
  ReadValue read{values, reinterpret_cast<int64_t*>(memory.data()), {}};
  for (size_t first = 0; first < places.size(); first += values_per_flag) {
    const auto count = static_cast<int>(min<size_t>(places.size() - first, values_per_flag));
    std::copy_n(&places[first], count, read.places);
    for_each(op, count, read);
    synchronize(op.name(), op.stream());
    std::copy_n(read.to, count, &places[first]);
  }
}

}  // namespace plait::detail::cuda
