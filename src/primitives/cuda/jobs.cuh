// One launch for several small jobs of a kind, which would each cost more to launch than to run.
// The jobs travel among the kernel's arguments, and each owns a run of its blocks.
#pragma once

#include <span>

#include "core/cuda/launch.cuh"

namespace plait::detail::cuda {

template <class Job>
struct Jobs {
  /// A kernel's arguments may take 4 kB on every driver.
  static constexpr int capacity = 4000 / (sizeof(Job) + sizeof(uint32_t));

  Job jobs[capacity];
  /// The block after each job's last.
  uint32_t ends[capacity];
  int count;

  /// The number of the calling block's job.
  __device__ int number() const {
    int low = 0;
    for (int high = count - 1; low < high;) {
      const int middle = (low + high) / 2;
      if (ends[middle] <= blockIdx.x) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
  /// The calling block's place among those of its job.
  __device__ int64_t block_in(int number) const {
    return blockIdx.x - (number > 0 ? ends[number - 1] : 0);
  }
};

/// Gives each job `blocks_of(job)` blocks of the kernel, in as few launches as hold them.
template <class Job, class BlocksOf>
void launch_jobs(const Operation& op, void (*kernel)(Jobs<Job>), int threads,
                 std::span<const Job> jobs, const BlocksOf& blocks_of, size_t shared_bytes = 0) {
  Jobs<Job> batch{};
  int64_t blocks = 0;
  const auto flush = [&] {
    if (blocks > 0) launch(op, kernel, {blocks, threads, shared_bytes}, batch);
    batch.count = 0;
    blocks = 0;
  };
  for (const Job& job : jobs) {
    const int64_t own = blocks_of(job);
    if (own == 0) continue;
    if (batch.count == batch.capacity || blocks + own > Grid::max_blocks) flush();
    blocks += own;
    batch.jobs[batch.count] = job;
    batch.ends[batch.count++] = static_cast<uint32_t>(blocks);
  }
  flush();
}

}  // namespace plait::detail::cuda
